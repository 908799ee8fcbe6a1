//! Archiving a workspace of 1 GB, beside `tar` with `gzip -1`.
//!
//! Ours also masks a credential, takes the digest and waits for the disk. The peer does none of that.

use std::path::Path;
use std::process::Command;
use std::{fs, io};

use agentcore_grants::Environment;
use agentcore_worker::SecretSource;
use agentcore_worker::archive::{Boot, Contents};
use harness::bench::{Bench, Kibibytes, Target, time};

const MEGABYTE: usize = 1_000_000;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let bench = Bench::from_args("archive");
    let dir = tempfile::tempdir()?;
    let root = dir.path().canonicalize()?;
    let (home, work, state, theirs) =
        (root.join("home"), root.join("work"), root.join("state"), root.join("theirs.tar.gz"));
    fs::create_dir(&home)?;
    let megabytes = bench.scaled(1000);
    fill(&work, megabytes)?;
    assert!(Command::new("sync").arg("-f").arg(&root).status()?.success());

    let mut contents = Contents::new(&home, &work);
    contents.credentials.push(SecretSource::Variable("KEY".into()));
    let host = Environment::from_iter([("KEY", "sk-a-key-that-no-file-holds")]);
    let mut our_bytes = 0;
    let ours = || {
        let boot = Boot::begin(&state, contents.clone(), &host).expect("the boot begins");
        let took = time(|| our_bytes = boot.seal().expect("it is sealed").seal.bytes);
        fs::remove_dir_all(&state).expect("the archive is removed");
        took
    };
    let tar = || {
        let _ = fs::remove_file(&theirs);
        let mut tar = Command::new("tar");
        tar.args(["--use-compress-program=gzip -1", "-cf"])
            .arg(&theirs)
            .args(["home", "work"])
            .current_dir(&root);
        time(|| assert!(tar.status().expect("tar runs").success()))
    };
    bench
        .compare(&format!("a workspace of {megabytes} MB"), ours)
        .peer("tar with gzip -1", Target::Ratio(2.0), tar)
        .run(3);

    let size = |bytes: u64| move || Kibibytes(bytes as f64 / 1024.0);
    bench
        .compare("the archive's size", size(our_bytes))
        .peer("tar with gzip -1", Target::None, size(theirs.metadata()?.len()))
        .run(1);
    Ok(())
}

/// A third each of small sources, build outputs and Git packs, cut from this repository's sources, from this
/// program and from noise.
fn fill(work: &Path, megabytes: usize) -> io::Result<()> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut listing = Command::new("find");
    listing
        .arg(harness::workspace_root().join("crates"))
        .args(["-name", "*.rs", "-exec", "cat", "{}", "+"]);
    let sources = listing.output()?.stdout;
    let program = fs::read(std::env::current_exe()?)?;
    let mut noise = vec![0; 64 * MEGABYTE];
    random.fill(&mut noise);
    for (folder, material, size) in [
        ("src", &sources, 8_000),
        ("target", &program, MEGABYTE / 4),
        (".git", &noise, 4 * MEGABYTE),
    ] {
        for index in 0..megabytes * MEGABYTE / 3 / size {
            let directory = work.join(folder).join((index / 100).to_string());
            fs::create_dir_all(&directory)?;
            fs::write(
                directory.join(index.to_string()),
                &material[random.usize(..material.len() - size)..][..size],
            )?;
        }
    }
    Ok(())
}
