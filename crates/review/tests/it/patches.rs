use std::fs;

use agentcore_review::Patch;
use agentcore_review::patch::{PatchError, Side, Status};
use proptest::prelude::*;

use crate::support::{PATCH, commit, git, output, write};

fn listing(text: &str) -> Vec<(String, Status, bool, usize, usize)> {
    let patch = Patch::parse(text).unwrap();
    let sections = patch.sections().iter();
    sections
        .map(|s| {
            (
                s.path.clone(),
                s.status,
                s.binary,
                s.changed(Side::New).count(),
                s.changed(Side::Old).count(),
            )
        })
        .collect()
}

#[test]
fn real_gits_patches_give_one_file_list_however_they_were_saved() {
    let dir = tempfile::tempdir().unwrap();
    let dir = dir.path();
    git(dir, "init -q");
    let long = "one\ntwo\nthree\nfour\nfive\nsix\n";
    let before = [
        ("b/edit.sql", "a\n\n-- note\nend"),
        ("gone", "bye\n"),
        ("old name", long),
        ("logo.png", "\0a"),
    ];
    commit(dir, &before, "base");
    git(dir, "rm -q gone");
    fs::remove_file(dir.join("old name")).unwrap();
    let after = [
        ("b/edit.sql", "a\n\n++ note\nend"),
        ("new name", long),
        ("logo.png", "\0b"),
        ("é \"q\".txt", "x\r\n"),
        ("empty", ""),
    ];
    write(dir, &after);
    git(dir, "add -A");
    fs::write(
        dir.join(".git/message"),
        "Change\n\n--- a/quoted\n+++ b/quoted\n@@ -1 +1 @@\n-x\n+y\n",
    )
    .unwrap();
    git(dir, "commit -q -F .git/message");

    let expected = [
        ("b/edit.sql", Status::Modified, false, 1, 1),
        ("empty", Status::Added, false, 0, 0),
        ("gone", Status::Deleted, false, 0, 1),
        ("logo.png", Status::Modified, true, 0, 0),
        ("new name", Status::Renamed, false, 0, 0),
        ("é \"q\".txt", Status::Added, false, 1, 0),
    ]
    .map(|(path, status, binary, added, removed)| {
        (path.to_owned(), status, binary, added, removed)
    });
    for command in [
        "diff HEAD~",
        "diff --no-prefix HEAD~",
        "diff --binary HEAD~",
        "diff -U0 HEAD~",
        "diff --src-prefix=before/ --dst-prefix=now/ HEAD~",
        "-c diff.mnemonicPrefix=true -c core.quotePath=false diff HEAD~",
        "show --stat -p",
        "format-patch --stdout -1",
    ] {
        let text = git(dir, command);
        for saved in [
            format!("\u{feff}{text}\n\n"),
            text.replace('\n', "\r\n"),
            text.replace("\n \n", "\n\n"),
            text.trim_end().into(),
        ] {
            assert_eq!(listing(&saved), expected, "git {command}:\n{saved}");
        }
    }
    assert!(
        Patch::parse(git(dir, "format-patch --stdout -1")).unwrap().messages()[0]
            .contains("Change")
    );
    assert!(matches!(
        Patch::parse(git(dir, "diff --color=always HEAD~")),
        Err(PatchError::Unsupported(_))
    ));
}

#[test]
fn plain_diff_is_read_and_one_that_hides_files_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    write(
        dir.path(),
        &[("x/a b", "1\n"), ("y/a b", "2\n"), ("x/bin", "\0a"), ("y/bin", "\0b"), ("y/new", "3\n")],
    );
    let listed = listing(&output(dir.path(), "diff", "-ruN x y"));
    let listed: Vec<_> = listed.iter().map(|file| (file.0.as_str(), file.1, file.2)).collect();
    assert_eq!(
        listed,
        [
            ("a b", Status::Modified, false),
            ("bin", Status::Modified, true),
            ("new", Status::Added, false)
        ]
    );
    assert!(matches!(
        Patch::parse(output(dir.path(), "diff", "-ru x y")),
        Err(PatchError::Unsupported(_))
    ));
}

#[test]
fn a_damaged_patch_is_refused_with_its_line() {
    let cut = &PATCH[..PATCH.find("     sum").unwrap()];
    assert!(matches!(Patch::parse(cut), Err(PatchError::Damaged { line: 8, .. })));
    assert!(matches!(
        Patch::parse(format!("{PATCH}+smuggled\n")),
        Err(PatchError::Damaged { line: 10, .. })
    ));
    assert_eq!(Patch::parse("hello").unwrap_err(), PatchError::NotADiff);
    assert!(Patch::parse(b"\xff\xfed\0").unwrap_err().to_string().contains("UTF-16"));
}

proptest! {
    #![proptest_config(harness::proptest_config())]

    #[test]
    fn content_that_looks_like_headers_stays_content(
        lines in prop::collection::vec(("[-+ ]", "(-- a/x|\\+\\+ b/x|@@ -1 \\+1 @@|diff --git a/x b/x|- |é|)"), 1..12)
    ) {
        let count = |except: &str| lines.iter().filter(|(marker, _)| marker != except).count();
        let body: String = lines.iter().map(|(marker, text)| format!("{marker}{text}\n")).collect();
        let text = format!("--- a/f\n+++ b/f\n@@ -1,{} +1,{} @@\n{body}{PATCH}", count("+"), count("-"));
        let patch = Patch::parse(text).unwrap();
        prop_assert_eq!(patch.paths(), ["f", "src/cart.rs"]);
        prop_assert!(patch.sections()[0].hunks[0].lines.iter().map(|line| &line.text).eq(lines.iter().map(|line| &line.1)));
    }

    #[test]
    fn an_edit_anywhere_never_loses_a_file_silently(at in 0..PATCH.len(), junk in "[-+@ \\\\\"é\n\r0-9,]{0,6}") {
        if let Ok(patch) = Patch::parse(format!("{}{junk}{}{PATCH}", &PATCH[..at], &PATCH[at..])) {
            prop_assert!(patch.sections().len() >= 2);
        }
    }
}

#[test]
fn spaces_at_the_ends_of_lines_do_not_rename_a_file() {
    let patch = "diff --git a/x b/x\n--- /dev/null\n+++ b/x\n@@ -0,0 +1 @@\n+1\n";
    assert_eq!(listing(&patch.replace('\n', "  \n")), listing(patch));
}
