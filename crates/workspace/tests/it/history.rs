//! Reading ranges, patches and files.

use agentcore_workspace::Error;

use crate::support::{Scratch, contents, open, sh, summary};

#[test]
fn the_patch_is_git_s_own() {
    let scratch = Scratch::git();
    scratch.sh("seq 100 | sed 's/^\\(.*\\)0$/fn \\1/' >long; seq 200 260 >old; printf 'x\\0' >bin; echo t >type; echo m >mode");
    scratch.sh("git add .; git commit -qm base; sed -i '2d; 9s/$/!/; 45a more\n100d' long; printf end >>long");
    scratch.sh("mv old 'né w'; printf 'y\\0' >bin; ln -sf a.txt type; chmod +x mode; rm a.txt; : >empty; echo q >'q\"\tq'");
    scratch.sh("echo s >'with space'; git add .; git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),sub");
    scratch.sh("git commit -qm next");
    let history = scratch.open().history().unwrap();
    let diff =
        history.diff(history.resolve("HEAD~1").unwrap(), history.resolve("main").unwrap()).unwrap();
    assert_eq!(
        String::from_utf8(diff.patch).unwrap().trim_end(),
        scratch.sh("git diff --full-index HEAD~1 HEAD")
    );
}

#[test]
fn the_working_copy_is_read_without_a_write() {
    let scratch = Scratch::git();
    scratch.sh("seq 50 >big; git add big; git commit -qm big; git mv big moved; echo 51 >>moved; echo n >new");
    scratch.sh("echo '*.log' >.gitignore; echo '* -diff' >.gitattributes; touch x.log .env");
    let before = contents(&scratch.root);
    let history = open(&scratch.repo.join("src")).history().unwrap();
    let working = history.working_copy(&[".env".into()]).unwrap();
    let diff = history.diff(history.head().unwrap().unwrap(), working).unwrap();
    assert_eq!(summary(&diff.changes), "A .gitattributes, A .gitignore, R big moved, A new");
    assert!(String::from_utf8(diff.patch).unwrap().contains("\n+51\n"));
    assert_eq!(history.file(working, "new").unwrap().unwrap(), b"n\n");
    assert_eq!(
        (history.file(working, "src").unwrap(), history.file(working, "no/such").unwrap()),
        (None, None)
    );
    assert_eq!(contents(&scratch.root), before);

    let export = scratch.root.join("export");
    history.export(working, &export).unwrap();
    assert_eq!(sh(&export, "ls -A | xargs"), ".gitattributes .gitignore a.txt moved new src");
    assert!(history.export(working, &export).is_err());
}

#[test]
fn a_range_starts_at_the_merge_base_and_a_shallow_clone_says_so() {
    let scratch = Scratch::git();
    let commit = |message: &str| format!("git commit -q --allow-empty -m '{message}'; ");
    scratch.sh(&format!(
        "git switch -qc topic; {}{}git switch -q main; {}",
        commit("one\n\nbody"),
        commit("two"),
        commit("main")
    ));
    let history = scratch.open().history().unwrap();
    let (main, topic) = (
        history.resolve(history.default_base().unwrap()).unwrap(),
        history.resolve("topic").unwrap(),
    );
    assert_eq!(
        history.merge_base(main, topic).unwrap().to_string(),
        scratch.sh("git merge-base main topic")
    );
    let commits = history.commits(main, topic).unwrap();
    let listed: Vec<_> =
        commits.iter().map(|commit| (commit.author.as_str(), commit.message.as_str())).collect();
    assert_eq!(listed, [("Tester", "one\n\nbody\n"), ("Tester", "two\n")]);

    scratch.sh("git clone -q --depth 1 --no-single-branch file://$PWD ../shallow");
    let error =
        open(&scratch.root.join("shallow")).history().unwrap().merge_base(main, topic).unwrap_err();
    assert!(
        matches!(error, Error::TooShallow) && error.remedy().unwrap().contains("--unshallow"),
        "{error}"
    );
}
