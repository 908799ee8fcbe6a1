use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use agentcore_grants::Environment;
use agentcore_worker::SecretSource;
use agentcore_worker::archive::{self, ArchiveError, Boot, Contents, Manifest, Salvage, Status};
use sha2::{Digest, Sha256};
use tar::EntryType;

struct Site {
    root: PathBuf,
    state: PathBuf,
    home: PathBuf,
    work: PathBuf,
    _dir: tempfile::TempDir,
}

impl Site {
    fn new() -> Self {
        let _dir = tempfile::tempdir().expect("a temporary directory");
        let root = _dir.path().canonicalize().expect("it exists");
        let [state, home, work] = ["workers/ada", "home", "work"].map(|name| root.join(name));
        write(&home.join(".profile"), "home");
        write(&work.join("main.c"), "work");
        Self { root, state, home, work, _dir }
    }

    fn boot(&self) -> Boot {
        Boot::begin(&self.state, Contents::new(&self.home, &self.work), &Environment::new())
            .expect("it begins")
    }

    fn problems(&self) -> String {
        let verdict = archive::verify(&[&self.state], &[]);
        assert!(!verdict.is_safe_to_clean());
        format!("{verdict:?}")
    }
}

fn write(path: &Path, contents: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().expect("it has a parent"))
        .and_then(|()| fs::write(path, contents))
        .expect("it is written");
}

fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(7).fill(&mut bytes);
    bytes
}

/// Everything about a tree that a restore must bring back.
fn listing(root: &Path) -> Vec<String> {
    let (mut found, mut pending) = (Vec::new(), vec![root.to_owned()]);
    let mut list = || -> std::io::Result<()> {
        while let Some(path) = pending.pop() {
            let about = path.symlink_metadata()?;
            let contents = if about.is_dir() {
                pending.extend(path.read_dir()?.flatten().map(|entry| entry.path()));
                Vec::new()
            } else if about.is_symlink() {
                path.read_link()?.as_os_str().as_bytes().to_vec()
            } else {
                Sha256::digest(fs::read(&path)?).to_vec()
            };
            let name = path.strip_prefix(root).expect("it is inside").to_owned();
            let modified = (!about.is_symlink()).then(|| about.mtime());
            let (mode, links, contents) = (about.mode(), about.nlink(), contents.escape_ascii());
            found.push(format!("{name:?} {mode:o} {links} {modified:?} {contents}"));
        }
        Ok(())
    };
    list().expect("the tree is readable");
    found.sort();
    found
}

#[test]
fn an_awkward_tree_comes_back_the_same_from_us_and_from_tar() {
    let site = Site::new();
    let long = "long-".repeat(40);
    write(&site.work.join(".git/objects/pack/a.pack"), noise(3_000_001));
    write(&site.work.join("target/ignored.o"), "text ".repeat(500_000));
    write(&site.work.join(&long).join(&long), "deep");
    write(&site.work.join("x".repeat(95)), "a name that just fits");
    write(&site.work.join("empty"), "");
    write(&site.work.join(OsStr::from_bytes(b"new\nline \xff")), "odd");
    write(&site.work.join("locked/inside"), "read only");
    fs::set_permissions(site.work.join("locked"), PermissionsExt::from_mode(0o555)).unwrap();
    fs::set_permissions(site.work.join("main.c"), PermissionsExt::from_mode(0o751)).unwrap();
    fs::create_dir(site.work.join("nothing")).unwrap();
    fs::hard_link(site.work.join(&long).join(&long), site.work.join("twin")).unwrap();
    symlink(&site.home, site.work.join("outward")).unwrap();
    symlink(format!("./{long}//../dangling/"), site.work.join("untidy")).unwrap();

    let sealed = site.boot().seal().unwrap();
    assert!(archive::verify(&[&site.state], &[]).is_safe_to_clean());
    let file = sealed.directory.join("state.tar.gz");
    let modes = [&sealed.directory, &file].map(|path| path.metadata().unwrap().mode() & 0o777);
    assert_eq!(modes, [0o700, 0o600]);

    let (ours, theirs) = (site.root.join("ours"), site.root.join("theirs"));
    archive::restore(&site.state, &ours).unwrap();
    fs::create_dir(&theirs).unwrap();
    assert!(
        Command::new("tar")
            .arg("-xpzf")
            .arg(&file)
            .current_dir(&theirs)
            .status()
            .unwrap()
            .success()
    );
    for copy in [&ours, &theirs] {
        assert_eq!(listing(&copy.join("work")), listing(&site.work));
        assert_eq!(listing(&copy.join("home")), listing(&site.home));
    }
    assert!(matches!(archive::restore(&site.state, &ours), Err(ArchiveError::TargetNotEmpty(_))));
}

#[test]
fn no_credential_goes_in() {
    let site = Site::new();
    let (key, token) = ("sk-model-key-0123456789", "forge-token-0123456789");
    write(&site.root.join("token"), format!("{token}\r\n"));
    write(&site.home.join("sessions/1/home/.codex/auth.json"), "a login");
    write(&site.home.join(".ssh/id_ed25519"), "a login");
    write(&site.work.join(".git/config"), format!("url = http://ada:{token}@forge/"));
    write(&site.home.join("transcript"), [&noise(256 * 1024 + 10), key.as_bytes()].concat());
    let _socket = std::os::unix::net::UnixListener::bind(site.work.join("socket")).unwrap();
    let mut contents = Contents::new(&site.home, &site.work);
    contents.credentials =
        vec![SecretSource::Variable("KEY".into()), SecretSource::File(site.root.join("token"))];
    let host = Environment::from_iter([("KEY", key)]);
    drop(Boot::begin(&site.state, contents, &host).unwrap());

    let refused =
        archive::salvage(&site.state, &Salvage::default(), &Environment::new()).unwrap_err();
    assert!(refused.to_string().contains("the variable KEY is not set"), "{refused}");
    let sealed = archive::salvage(&site.state, &Salvage::default(), &host).unwrap().remove(0);
    assert_eq!(
        sealed.seal.omitted,
        ["home/.ssh", "home/sessions/1/home/.codex/auth.json", "work/socket"]
    );
    assert_eq!(sealed.seal.masked, ["home/transcript", "work/.git/config"]);
    let mut stored = Command::new("gzip")
        .arg("-dc")
        .arg(sealed.directory.join("state.tar.gz"))
        .output()
        .unwrap()
        .stdout;
    stored.extend(fs::read(sealed.directory.join("manifest.json")).unwrap());
    let stored = String::from_utf8_lossy(&stored);
    assert!(stored.contains("url = http://ada:**********************@forge/"));
    assert!([key, token, "a login"].iter().all(|secret| !stored.contains(secret)));
}

#[test]
fn a_credential_that_was_committed_is_masked_and_the_history_still_reads() {
    const KEY: &str = "sk-model-key-0123456789";
    let git = |dir: &Path, line: &str| {
        let mut git = Command::new("git");
        git.env_clear().current_dir(dir).args(["-c", "user.name=a", "-c", "user.email=a@b.test"]);
        let output = git.args(line.split(' ')).output().unwrap();
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(output.status.success(), "{line}: {text}");
        text
    };
    for packing in ["count-objects", "repack -adq --write-midx --write-bitmap-index"] {
        let site = Site::new();
        git(&site.work, "init -q");
        // Versions that are much alike are packed as changes to one another, in either direction.
        for (version, value) in ["none", KEY, KEY, "none", "none", KEY].iter().enumerate() {
            let filler = String::from_iter((0..200 + version).map(|line| format!("line {line}\n")));
            write(&site.work.join("settings"), format!("key = {value}\n{filler}"));
            write(&site.work.join("clean"), format!("{}\n", hex::encode(noise(999 + version))));
            git(&site.work, "add .");
            git(&site.work, &format!("commit -qm {}", if version == 1 { KEY } else { "more" }));
        }
        git(&site.work, packing);
        write(&site.home.join("objects/pack/pack-0.pack"), "damaged");
        write(&site.home.join("objects/pack/pack-0.idx"), "damaged");
        let mut contents = Contents::new(&site.home, &site.work);
        contents.credentials = vec![SecretSource::Variable("KEY".into())];
        let boot = Boot::begin(&site.state, contents, &Environment::from_iter([("KEY", KEY)]));
        assert_eq!(
            boot.unwrap().seal().unwrap().seal.unsearched,
            ["home/objects/pack/pack-0.pack"]
        );

        archive::restore(&site.state, &site.root.join("copy")).unwrap();
        for line in ["cat-file --batch --batch-all-objects", "log --patch"] {
            let masked = git(&site.work, line).replace(KEY, &"*".repeat(KEY.len()));
            assert_eq!(git(&site.root.join("copy/work"), line), masked, "{packing}");
        }
        git(&site.root.join("copy/work"), "repack -adq");
    }
}

#[test]
fn a_running_or_crashed_boot_blocks_cleanup_until_it_is_salvaged() {
    let site = Site::new();
    let salvage = || archive::salvage(&site.state, &Salvage::default(), &Environment::new());
    let boot = site.boot();
    assert!(site.problems().contains("a worker is running"));
    assert!(matches!(salvage(), Err(ArchiveError::InUse(_))));
    drop(boot);
    site.boot().seal().unwrap();
    assert!(site.problems().contains("crashed"));

    assert!(matches!(salvage().unwrap().as_slice(), [sealed] if sealed.seal.salvaged));
    assert!(archive::verify(&[&site.state], &[]).is_safe_to_clean());
    assert_eq!(salvage().unwrap(), []);
}

#[test]
fn every_worker_must_have_an_archive() {
    let site = Site::new();
    let workers = [site.root.join("workers")];
    assert!(!archive::verify(&workers, &[]).is_safe_to_clean());
    site.boot().seal().unwrap();
    assert!(archive::verify(&workers, &["ada".into()]).is_safe_to_clean());
    assert!(!archive::verify(&workers, &["ada".into(), "bob".into()]).is_safe_to_clean());
    fs::create_dir(workers[0].join("bob")).unwrap();
    let sound: Vec<_> =
        archive::verify(&workers, &[]).workers.iter().map(|worker| worker.is_sound()).collect();
    assert_eq!(sound, [true, false]);
}

#[test]
fn a_changed_cut_or_linked_archive_is_neither_trusted_nor_restored() {
    let site = Site::new();
    let file = site.boot().seal().unwrap().directory.join("state.tar.gz");
    let sound = fs::read(&file).unwrap();
    write(&file, [&sound[..20], &[!sound[20]], &sound[21..]].concat());
    assert!(site.problems().contains("digest"));
    assert!(matches!(
        archive::restore(&site.state, &site.root.join("copy")),
        Err(ArchiveError::Damaged(_))
    ));
    assert!(!site.root.join("copy").exists());
    write(&file, &sound[1..]);
    assert!(site.problems().contains("was sealed with"));
    write(&site.root.join("elsewhere"), &sound);
    fs::remove_file(&file).and_then(|()| symlink(site.root.join("elsewhere"), &file)).unwrap();
    assert!(site.problems().contains("symbolic link"));
}

#[test]
fn a_linked_source_or_a_destination_inside_one_is_refused() {
    let site = Site::new();
    let begin = |state: &Path, work: &Path| {
        Boot::begin(state, Contents::new(&site.home, work), &Environment::new())
    };
    symlink(&site.root, site.root.join("link")).unwrap();
    assert!(matches!(begin(&site.state, &site.root.join("link/work")), Err(ArchiveError::Link(_))));
    assert!(matches!(
        begin(&site.work.join("state"), &site.work),
        Err(ArchiveError::InsideSource(_))
    ));
    assert!(!site.work.join("state").exists());
}

#[test]
fn a_restore_writes_nothing_outside_its_target() {
    let site = Site::new();
    let directory = site.boot().seal().unwrap().directory;
    let victim = site.work.join("main.c");
    let (victim, work) = (victim.to_str().unwrap(), site.work.to_str().unwrap());
    let (file, link, hard) = (EntryType::Regular, EntryType::Symlink, EntryType::Link);
    let archives: [&[(EntryType, &str, &str)]; 8] = [
        &[(file, "../work/new", "")],
        &[(file, &format!("{work}/new"), "")],
        &[(link, "door", work), (file, "door/new", "")],
        &[(link, "door", victim), (file, "door", "")],
        &[(link, "door", work), (EntryType::Directory, "door", "")],
        &[(hard, "twin", "../work/main.c")],
        &[(link, "door", work), (hard, "twin", "door/main.c")],
        &[(EntryType::Char, "device", "")],
    ];
    let before = listing(&site.work);
    for (index, entries) in archives.into_iter().enumerate() {
        let mut stream = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        for (kind, name, target) in entries {
            let mut header = tar::Header::new_gnu();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_link_name_literal(target).unwrap();
            header.set_entry_type(*kind);
            header.set_size(0);
            header.set_mode(0o600);
            header.set_cksum();
            stream.write_all(header.as_bytes()).unwrap();
        }
        let bytes = stream.finish().unwrap();
        let mut manifest = serde_json::to_value(Manifest::read(&directory).unwrap()).unwrap();
        (manifest["bytes"], manifest["sha256"]) =
            (bytes.len().into(), hex::encode(Sha256::digest(&bytes)).into());
        write(&directory.join("manifest.json"), manifest.to_string());
        write(&directory.join("state.tar.gz"), bytes);

        let refused = archive::restore(&directory, &site.root.join(index.to_string()));
        assert!(matches!(refused, Err(ArchiveError::Io { .. })), "{entries:?}: {refused:?}");
        assert_eq!(listing(&site.work), before, "{entries:?}");
    }
}

#[test]
fn a_full_disk_leaves_a_failed_manifest_and_salvage_mends_it() {
    harness::isolated(|| {
        let site = Site::new();
        write(&site.work.join("large"), noise(8 << 20));
        fs::create_dir_all(&site.state).unwrap();
        let mount = |options: &str| {
            let mut mount = Command::new("mount");
            mount
                .args(["-t", "tmpfs", "-o", options, "tmpfs"])
                .arg(&site.state)
                .status()
                .unwrap()
                .success()
        };
        if !mount("size=1m") {
            return harness::skip("mounting a small disk needs root");
        }
        let boot = site.boot();
        let directory = boot.directory().to_owned();
        assert!(boot.seal().unwrap_err().remedy().unwrap().contains("free some space"));
        let status = Manifest::read(&directory).unwrap().status;
        assert!(
            matches!(&status, Status::Failed { error } if error.contains("No space")),
            "{status:?}"
        );
        assert_eq!(directory.read_dir().unwrap().count(), 1);
        assert!(site.problems().contains("No space"));

        assert!(mount("remount,size=32m"));
        archive::salvage(&site.state, &Salvage::default(), &Environment::new()).unwrap();
        assert!(archive::verify(&[&site.state], &[]).is_safe_to_clean());
    });
}

#[test]
fn the_sample_verifies_and_restores() {
    let (sample, copy) = (harness::fixture("worker/state"), tempfile::tempdir().unwrap());
    assert!(archive::verify(&[&sample], &[]).is_safe_to_clean());
    assert_eq!(archive::restore(&sample, copy.path()).unwrap().seal.omitted, ["home/.netrc"]);
    assert_eq!(fs::read_to_string(copy.path().join("work/notes.txt")).unwrap(), "kept\n");
}

#[test]
fn an_unpacked_harness_is_left_out_of_the_home_alone() {
    let site = Site::new();
    for root in [&site.home, &site.work] {
        write(&root.join("agentcore/unpacked/copilot-1/files/app.js"), "program");
    }
    assert_eq!(site.boot().seal().unwrap().seal.omitted, ["home/agentcore/unpacked"]);
}
