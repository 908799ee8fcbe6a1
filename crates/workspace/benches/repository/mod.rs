//! The repository that both benchmarks work on, and the real git.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

const FILES_IN_A_DIRECTORY: usize = 100;
const FILE_BYTES: usize = 4096;

/// A packed repository with `files` text files at the tag `base`.
///
/// `topic` has `commits` commits above that, each changing one file, and `main` has one that changes another.
pub(crate) fn create(parent: &Path, files: usize, commits: usize) -> PathBuf {
    let (repo, script) = (parent.join("repo"), parent.join("stream"));
    let mut stream = BufWriter::new(File::create(&script).expect("the directory is writable"));
    let mut rng = fastrand::Rng::with_seed(1);
    let mut commit = |reference: &str,
                      from: &str,
                      changed: &mut dyn Iterator<Item = usize>|
     -> std::io::Result<()> {
        write!(
            stream,
            "commit {reference}\ncommitter B <b@example.com> 1700000000 +0000\ndata 2\nm\n{from}"
        )?;
        for file in changed {
            writeln!(
                stream,
                "M 100644 inline d{}/f{file}.rs\ndata {FILE_BYTES}",
                file / FILES_IN_A_DIRECTORY
            )?;
            stream.write_all(&source_text(&mut rng))?;
        }
        stream.flush()
    };
    let from = "from refs/tags/base\n";
    commit("refs/tags/base", "", &mut (0..files)).expect("there is room");
    commit("refs/heads/main", from, &mut (0..1)).expect("there is room");
    for number in 0..commits {
        let file = 1 + number * (files - 1) / commits;
        commit("refs/heads/topic", if number == 0 { from } else { "" }, &mut (file..=file))
            .expect("there is room");
    }
    git(parent, "init -qb main repo");
    let imported = command(&repo, "fast-import --quiet")
        .stdin(File::open(script).expect("it was written"))
        .status();
    assert!(imported.expect("git is installed").success());
    repo
}

/// Text that compresses about as well as source code does.
fn source_text(rng: &mut fastrand::Rng) -> Vec<u8> {
    const WORDS: [&str; 10] =
        ["let ", "self.", "value", " = ", "match ", "result", "(&mut ", ");\n    ", "Some(", "}\n"];
    let mut text = Vec::new();
    while text.len() < FILE_BYTES {
        text.extend(WORDS[rng.usize(..WORDS.len())].bytes().chain([rng.lowercase() as u8]));
    }
    text.truncate(FILE_BYTES);
    text
}

fn command(dir: &Path, arguments: &str) -> Command {
    let mut command = Command::new("git");
    command
        .current_dir(dir)
        .env_clear()
        .env("PATH", harness::tools::path())
        .env("GIT_CONFIG_NOSYSTEM", "1");
    command
        .args("-c user.name=B -c user.email=b@example.com -c gc.auto=0".split(' '))
        .args(arguments.split(' '));
    command
}

/// Runs git, which must succeed, and returns what it printed.
pub(crate) fn git(dir: &Path, arguments: &str) -> String {
    let output = command(dir, arguments).output().expect("git is installed");
    assert!(
        output.status.success(),
        "git {arguments}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8_lossy(&output.stdout).trim_end().to_owned()
}
