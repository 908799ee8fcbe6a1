//! What counts as the resolution of a conflict, and what an abort leaves alone.

use std::path::PathBuf;

use agentcore_workspace::{Error, Replay, ReplayError};

use crate::replay::{diverged, request, unresolved};
use crate::support::{Scratch, contents};

const FILE: &str = "echo 1 >f";
const DIRECTORY: &str = "mkdir f; echo 2 >f/g";

fn stopped(scratch: &Scratch) -> Box<dyn Replay> {
    let replay = scratch.open().replay().unwrap();
    assert_eq!(replay.start(&request()).unwrap().candidate(), None);
    replay
}

/// Continues to the end, and gives what the candidate has at `path`.
#[track_caller]
fn committed(scratch: &Scratch, replay: &dyn Replay, path: &str) -> String {
    let candidate = replay.resume(&[]).unwrap().candidate().unwrap();
    scratch.sh(&format!("git show {candidate}:{path}"))
}

/// Deletions against an edit of `f`, whose blob is another once it has been checked out and stored.
fn normalised() -> [Scratch; 2] {
    [("printf 'a\\r\\n' >f", "text"), ("echo '$Id: old $' >f", "ident")].map(|(base, attribute)| {
        diverged(base, &format!("rm f; echo 'f {attribute}' >.gitattributes"), &["echo b >>f"])
    })
}

/// Two conflicts in `f`, whose attributes ask for markers of three signs.
fn short_markers() -> Scratch {
    let base = "echo 'f conflict-marker-size=3' >.gitattributes; seq 20 >f";
    diverged(base, "sed -i '2s/^/a/;18s/^/a/' f", &["sed -i '2s/^/b/;18s/^/b/' f"])
}

/// A conflict in a commit that also deletes `old`.
fn deleting() -> Scratch {
    diverged("echo o >old", "echo 1 >a.txt", &["echo 2 >a.txt; rm old"])
}

#[test]
fn normalisation_is_not_an_edit() {
    for scratch in normalised() {
        let replay = stopped(&scratch);
        assert_eq!(unresolved(replay.resume(&[])), [PathBuf::from("f")]);
        scratch.sh("echo c >>f");
        assert!(committed(&scratch, &*replay, "f").ends_with("b\nc"));
    }
}

#[test]
fn short_markers_are_markers_and_a_quotation_is_not() {
    let scratch = short_markers();
    let replay = stopped(&scratch);
    for edit in
        ["sed -i '2d;4,6d' f", "git checkout -q --conflict=merge f", "sed -i '/^>/d' f; git add f"]
    {
        scratch.sh(edit);
        assert_eq!(unresolved(replay.resume(&[])), [PathBuf::from("f")], "{edit}");
    }
    scratch.sh("echo '> quoted' >f");
    assert_eq!(committed(&scratch, &*replay, "f"), "> quoted");
}

#[test]
fn a_file_put_at_the_disputed_path_is_the_resolution() {
    let cases = [
        (FILE, DIRECTORY, "rm -r f; mv f~HEAD f"),
        (DIRECTORY, FILE, "rm -r f; mv f~* f"),
        (FILE, DIRECTORY, "git rm -qrf f f~HEAD; echo 1 >f"),
        (FILE, "ln -s a.txt f", "git rm -qf f; mv f~HEAD f"),
    ];
    for (ours, theirs, resolve) in cases {
        let scratch = diverged(":", ours, &[theirs]);
        let replay = stopped(&scratch);
        scratch.sh(resolve);
        assert_eq!(committed(&scratch, &*replay, "f"), "1", "{resolve}");
        assert_eq!(scratch.sh("git status -s"), "");
    }
    let scratch = diverged(":", FILE, &[DIRECTORY]);
    let replay = stopped(&scratch);
    scratch.sh("rm f~HEAD");
    assert_eq!(committed(&scratch, &*replay, "f/g"), "2");
}

#[test]
fn markers_that_move_to_the_disputed_path_still_count() {
    let theirs = format!("sed -i 2s/^/b/ x; {DIRECTORY}");
    let scratch = diverged("seq 20 >x", "mv x f; sed -i 2s/^/a/ f", &[&theirs]);
    let replay = stopped(&scratch);
    scratch.sh("rm -r f; mv f~HEAD f");
    assert_eq!(unresolved(replay.resume(&[])), [PathBuf::from("f")]);
}

#[test]
fn abort_refuses_to_overwrite_an_untracked_file() {
    let scratch = deleting();
    let replay = stopped(&scratch);
    scratch.sh("echo precious >old");
    let before = (contents(&scratch.repo), replay.status().unwrap());
    assert!(
        matches!(replay.abort(), Err(Error::Replay(ReplayError::InTheWay(paths))) if paths == [PathBuf::from("old")])
    );
    assert_eq!((contents(&scratch.repo), replay.status().unwrap()), before);
    scratch.sh("mv old kept");
    replay.abort().unwrap();
    assert_eq!(scratch.sh("git status -sb; cat old"), "## main\n?? kept\no");
}

#[cfg(feature = "jj")]
mod with_jj {
    use super::*;

    fn stopped(scratch: &Scratch) -> Box<dyn Replay> {
        scratch.sh("jj git init --colocate");
        super::stopped(scratch)
    }

    #[test]
    fn attributes_hide_no_conflict() {
        for scratch in normalised().into_iter().chain([short_markers()]) {
            let replay = stopped(&scratch);
            assert_eq!(unresolved(replay.resume(&[])), [PathBuf::from("f")]);
            scratch.sh("sed -i '/^>/d' f");
            assert_eq!(unresolved(replay.resume(&[])), [PathBuf::from("f")]);
        }
    }

    #[test]
    fn a_file_or_directory_put_at_the_disputed_path_is_the_resolution() {
        for (resolve, path, content) in [(FILE, "f", "1"), (DIRECTORY, "f/g", "2")] {
            let scratch = diverged(":", FILE, &[DIRECTORY]);
            let replay = stopped(&scratch);
            assert_eq!(unresolved(replay.resume(&[])), [PathBuf::from("f")]);
            scratch.sh(&format!("rm f; {resolve}"));
            assert_eq!(committed(&scratch, &*replay, path), content);
            assert_eq!(scratch.sh(&format!("jj diff -s; cat {path}")), content);
        }
    }

    #[test]
    fn abort_keeps_an_untracked_file_as_an_edit() {
        let scratch = deleting();
        let replay = stopped(&scratch);
        scratch.sh("echo precious >old");
        replay.abort().unwrap();
        assert_eq!(scratch.sh("jj diff -s; cat old"), "M old\nprecious");
    }
}
