//! The read tools, in a directory that has a secret beside it.

use std::fs;
use std::os::unix::fs::symlink;

use agentcore_mcp::files::*;
use proptest::prelude::*;
use tempfile::TempDir;

fn workspace() -> (TempDir, Roots) {
    let top = tempfile::tempdir().unwrap();
    for (path, text) in [
        ("secret", "SECRET"),
        ("work2/secret", "SECRET"),
        ("work/.git/config", "SECRET"),
        ("work/.env", "SECRET"),
        ("work/.hg/hgrc", "SECRET"),
        ("work/.gitignore", "built\n"),
        ("work/built/a.rs", "two\n"),
        ("work/src/a.rs", "\u{feff}one\r\ntwo\r\nthree"),
        ("work/binary", "two\0"),
    ] {
        let path = top.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let work = top.path().join("work");
    for (link, target) in [
        ("out", "../secret"),
        ("up", ".."),
        ("in", "src/a.rs"),
        ("env", ".env"),
        ("gone", "../nothing"),
    ] {
        symlink(target, work.join(link)).unwrap();
    }
    (top, Roots::new([work]).unwrap().hide(".env"))
}

fn read(roots: &Roots, path: &str) -> Result<String, FileError> {
    roots.read_file(&ReadFile { path: path.into(), ..Default::default() })
}

fn search(roots: &Roots, pattern: &str, path: &str, glob: &str) -> Result<String, FileError> {
    roots.search_files(&SearchFiles {
        pattern: pattern.into(),
        path: Some(path.into()),
        glob: Some(glob.into()),
    })
}

#[tokio::test]
async fn reads_lists_and_searches() {
    let (top, roots) = workspace();
    assert_eq!(read(&roots, "src/../in").unwrap(), "1\tone\n2\ttwo\n3\tthree\n");
    let page = serde_json::json!({ "path": "src/a.rs", "offset": 2, "limit": 1 });
    assert_eq!(
        roots.tools()[0].call(&page).await.text(),
        "2\ttwo\n[truncated: go on with offset 3]\n"
    );
    assert!(matches!(read(&roots, "binary"), Err(FileError::Binary(_))));
    assert!(matches!(read(&roots, "missing"), Err(FileError::Io { .. })));
    let listed = roots.list_directory(&ListDirectory::default()).unwrap();
    assert_eq!(listed, ".gitignore\nbinary\nbuilt/\nenv\ngone\nin\nout\nsrc/\nup\n");
    assert_eq!(search(&roots, "^two$", ".", "").unwrap(), "src/a.rs:2: two\n");
    assert_eq!(search(&roots, "two", "built", "*.rs").unwrap(), "built/a.rs:1: two\n");
    assert_eq!(search(&roots, "^one", "src/a.rs", "").unwrap(), "src/a.rs:1: one\n");
    assert_eq!(search(&roots, "two", ".", "*.md").unwrap(), "[no matches]\n");
    assert!(matches!(search(&roots, "(", ".", ""), Err(FileError::Pattern(_))));
    std::process::Command::new("mkfifo").arg(top.path().join("work/pipe")).status().unwrap();
    assert!(matches!(read(&roots, "pipe"), Err(FileError::NotAFile(_))));
}

#[test]
fn what_lies_outside_looks_the_same_whether_or_not_it_exists() {
    let (top, roots) = workspace();
    let absolute = top.path().join("secret");
    let paths = [
        "../secret",
        "../nothing",
        "../work2/secret",
        "out",
        "gone",
        "up/secret",
        "env",
        ".git/config",
        ".hg/hgrc",
    ];
    for path in paths.into_iter().chain(absolute.to_str()) {
        assert!(matches!(read(&roots, path), Err(FileError::Outside(_))), "{path}");
    }
}

#[test]
fn answers_are_bounded_and_say_so() {
    let (top, roots) = workspace();
    let work = top.path().join("work");
    fs::write(work.join("long"), ("é".repeat(20_000) + "\n").repeat(20)).unwrap();
    fs::write(work.join("huge"), "hit\n".repeat(1_100_000)).unwrap();
    for index in 0..1100 {
        fs::write(work.join(format!("src/{index}")), "hit").unwrap();
    }
    let long = read(&roots, "long").unwrap();
    assert!(long.len() <= MAX_ANSWER_BYTES);
    assert!(long.ends_with("é [line truncated]\n[truncated: go on with offset 8]\n"));
    let listed = roots.list_directory(&ListDirectory { path: Some("src".into()) }).unwrap();
    assert!(listed.ends_with("[truncated: 1000 of 1101 entries]\n"));
    assert_eq!(search(&roots, "hit", "src", "").unwrap().lines().count(), 201);
    assert!(search(&roots, "hit", "huge", "").unwrap().contains("[not searched: 1 over 4 MiB"));
}

#[test]
fn no_path_reaches_the_secret() {
    let (_top, roots) = workspace();
    let name = prop::sample::select(
        &[".", "up", "out", "src", "work", "work2", "secret", ".git", "config", "env"][..],
    );
    proptest!(harness::proptest_config(), |(parent: bool, names in prop::collection::vec(name, 1..4))| {
        let path = format!("{}{}", if parent { "../" } else { "" }, names.join("/"));
        for answer in [read(&roots, &path), search(&roots, "SECRET", &path, "")] {
            prop_assert!(!answer.unwrap_or_default().contains("SECRET"));
        }
    });
}
