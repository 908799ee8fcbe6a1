use agentcore_grants::RefusalKind::{Invalid, NotGranted, PolicyChanged};
use agentcore_grants::{Access, Grants};
use proptest::prelude::*;

use crate::{Disk, assert_refused};

#[test]
fn bad_paths_are_refused() {
    let disk = Disk::with("other/");
    disk.link("project/out", "other");
    disk.link("loop", "loop");
    assert_refused(disk.verify(disk.grants().read("relative")), Invalid, "relative");
    assert_refused(disk.verify(disk.grants().read(disk.path("other/../other"))), Invalid, "..");
    assert_refused(disk.verify(disk.grants().hide(disk.path("missing"))), Invalid, "missing");
    assert_refused(disk.verify(disk.grants().read(disk.path("loop"))), Invalid, "symbolic links");
    let escaping = disk.grants().within(disk.path("project")).read(disk.path("project/out"));
    assert_refused(disk.verify(escaping), NotGranted, "outside the root");
    assert_refused(
        disk.verify(Grants::new().read(disk.path("other"))),
        NotGranted,
        "working directory",
    );
    assert_refused(disk.verify(disk.grants().hide(disk.path("project"))), NotGranted, "hidden");
    let litter = disk.grants().bind(disk.path("other"), disk.path("project/new"), Access::Read);
    assert_refused(disk.verify(litter), Invalid, "no directory");
    let climbing = disk.grants().bind_in_home(disk.path("other"), "../x", Access::Read);
    assert_refused(disk.verify(climbing), Invalid, "../x");
}

#[test]
fn links_are_judged_by_where_they_lead() {
    let disk = Disk::with("outside/secret real/file");
    disk.link("project/out", "outside");
    disk.link("alias", "real");
    let policy = disk.verify(disk.grants().read(disk.path("alias"))).unwrap();
    assert!(
        !policy.reads(disk.path("project/out/secret"))
            && !policy.writes(disk.path("project/out/new"))
    );
    assert!(policy.reads(disk.path("alias/file")) && policy.runs(disk.path("real/file")));
    assert!(!policy.reads(disk.path("project/../outside")) && !policy.reads("project"));
}

#[test]
fn what_is_hidden_stays_hidden_through_binds_and_presets() {
    let disk = Disk::with("tools/bin/x tools/credentials private/tool/x");
    let grants = (disk.grants().hide(disk.path("tools/credentials")).hide(disk.path("private")))
        .bind(disk.path("tools"), "/run/tools", Access::Read)
        .installation(disk.path("private/tool"));
    let policy = disk.verify(grants).unwrap().with_installations([disk.path("tools")]).unwrap();
    assert!(policy.reads("/run/tools/bin/x") && policy.reads(disk.path("tools/bin/x")));
    assert!(
        !policy.reads("/run/tools/credentials") && !policy.reads(disk.path("tools/credentials"))
    );
    assert!(!policy.reads(disk.path("private/tool/x")));
    assert_refused(policy.with_installations([disk.path("private/tool")]), NotGranted, "hidden");
}

#[test]
fn the_system_is_opt_in_and_holds_no_secret() {
    let disk = Disk::with("");
    assert!(!disk.verify(disk.grants()).unwrap().reads("/bin/sh"));
    let policy = disk.verify(disk.grants().system()).unwrap();
    assert!(policy.runs("/bin/sh") && !policy.writes("/bin/sh"));
    assert!(
        ["/etc/shadow", "/etc/ssl/private", "/etc/ssh", "/etc/environment"]
            .iter()
            .all(|p| !policy.reads(p))
    );
}

#[test]
fn a_retargeted_link_is_drift() {
    let disk = Disk::with("first/ second/");
    disk.link("alias", "first");
    let verify = || disk.verify(disk.grants().read(disk.path("alias"))).unwrap();
    let before = verify();
    before.require_unchanged(&verify()).unwrap();
    std::fs::remove_file(disk.path("alias")).unwrap();
    disk.link("alias", "second");
    assert_refused(before.require_unchanged(&verify()).map(|()| before), PolicyChanged, "second");
}

const PLACES: [&str; 5] = ["a", "a/b", "a/b/c", "a/bb", "ab"];

proptest! {
    #![proptest_config(harness::proptest_config())]

    #[test]
    fn the_innermost_then_the_narrowest_grant_decides(
        chosen in prop::collection::vec(
            (prop::sample::select(&PLACES), prop::sample::select(&[Access::Hidden, Access::Read, Access::Write])),
            0..7,
        ),
    ) {
        let disk = Disk::with("a/b/c/ a/bb/ ab/");
        let grants = chosen.iter().fold(disk.grants(), |grants, (place, access)| match access {
            Access::Hidden => grants.hide(disk.path(place)),
            Access::Read => grants.read(disk.path(place)),
            Access::Write => grants.write(disk.path(place)),
        });
        let policy = disk.verify(grants).unwrap();
        for file in PLACES.map(|place| format!("{place}/new")) {
            let around = chosen.iter().filter(|(place, _)| file.starts_with(&format!("{place}/")));
            let deciding = around.min_by_key(|(place, access)| (std::cmp::Reverse(place.len()), access));
            prop_assert_eq!(policy.access(disk.path(&file)), deciding.map_or(Access::Hidden, |grant| grant.1));
        }
    }
}
