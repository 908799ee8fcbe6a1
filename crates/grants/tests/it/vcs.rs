use std::fs;

use agentcore_grants::RefusalKind::NotGranted;
use agentcore_grants::{Access, Scan, VcsLevel};

use crate::{Disk, assert_refused};

#[test]
fn metadata_is_hidden_wherever_it_is() {
    let metadata =
        "project/.git/config project/a/b/.hg/hgrc project/.bare/HEAD shelf/.svn/x tool/.git/config";
    let disk = Disk::with(&format!("{metadata} project/tree/.git project/.github/x"));
    fs::write(disk.path("project/tree/.git"), "gitdir: ../.bare\n").unwrap();
    for level in VcsLevel::ALL {
        let grants =
            disk.grants().vcs(*level).read(disk.path("shelf")).installation(disk.path("tool"));
        let policy = disk.verify(grants).unwrap();
        assert!(metadata.split(' ').all(|path| !policy.reads(disk.path(path))));
        assert!(policy.writes(disk.path("project/.github/x")));
    }
}

#[test]
fn a_view_follows_the_level_and_is_never_the_real_thing() {
    let disk = Disk::with("project/.git/objects/ project/.git/hooks/ private/HEAD");
    let (git, objects) = (disk.path("project/.git"), disk.path("project/.git/objects"));
    for (level, access) in [
        (VcsLevel::None, Access::Hidden),
        (VcsLevel::Read, Access::Read),
        (VcsLevel::Write, Access::Write),
    ] {
        let grants = disk.grants().vcs(level).vcs_view(disk.path("private"), &git, Access::Write);
        let policy = disk.verify(grants.vcs_view(&objects, "/run/objects", Access::Read)).unwrap();
        assert_eq!(policy.access(git.join("HEAD")), access);
        assert_eq!(policy.access("/run/objects"), access.min(Access::Read));
    }
    let grants = || disk.grants().vcs(VcsLevel::Write);
    for grants in [
        grants().read(&git),
        grants().write(git.join("hooks")),
        grants().bind(&objects, "/run/x", Access::Read),
        grants().vcs_view(&git, "/run/x", Access::Read),
        grants().vcs_view(&objects, "/run/x", Access::Write),
    ] {
        assert_refused(disk.verify(grants), NotGranted, "own metadata");
    }
}

#[test]
fn the_programs_are_denied_at_level_none() {
    let disk = Disk::with("opt/bin/git opt/bin/make opt/libexec/git-core/git-push");
    fs::hard_link(disk.path("opt/bin/git"), disk.path("opt/bin/twin")).unwrap();
    let host = [("PATH", disk.path("opt/bin"))].into_iter().collect();
    let grants = disk.grants().env("PATH").installation(disk.path("opt"));
    let runs = |level| {
        let policy = grants.clone().vcs(level).verify(&disk.ask(), &host).unwrap();
        ["bin/make", "bin/git", "bin/twin", "libexec/git-core/git-push"]
            .map(|p| policy.runs(disk.path("opt").join(p)))
    };
    assert_eq!(runs(VcsLevel::None), [true, false, false, false]);
    assert_eq!(runs(VcsLevel::Read), [true; 4]);
    assert_refused(
        grants.read(disk.path("opt/bin/git")).verify(&disk.ask(), &host),
        NotGranted,
        "program",
    );
}

#[test]
fn a_large_scan_finds_everything_and_is_not_repeated() {
    let many: String =
        (0..150).map(|n| format!("project/{n}/x/.git/.env project/{n}/.env.local ")).collect();
    let disk =
        Disk::with(&format!("{many} project/.env.example project/.envrc project/.env/bin/python"));
    let scan = Scan::of(disk.path("project")).unwrap();
    assert_eq!((scan.vcs_metadata().len(), scan.env_files().len()), (150, 150));

    fs::create_dir(disk.path("project/.git")).unwrap();
    let policy = disk.verify(disk.grants().scanned(scan)).unwrap();
    assert!(!policy.reads(disk.path("project/149/x/.git")));
    assert!(policy.reads(disk.path("project/.git")), "the tree was walked again");
}
