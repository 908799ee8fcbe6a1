//! Work in place: what changed, committing it, and undoing it.

use std::path::{Path, PathBuf};

use agentcore_workspace::{Acquire, Checkpoint, Error, InPlace, Provider, Settings};

use crate::support::{Scratch, contents, summary};

fn take(scratch: &Scratch, dir: &Path, hidden: &[PathBuf]) -> Checkpoint {
    Checkpoint::take(dir, &scratch.root.join("store"), hidden, &Settings::isolated()).unwrap()
}

#[test]
fn undo_restores_every_byte_and_mode_in_a_repository_or_without_one() {
    for scratch in [Scratch::git(), Scratch::plain()] {
        scratch.sh("mkdir -p src; echo dirty >a.txt; echo b >src/b.txt; echo p >private; chmod 600 private; ln -s a.txt link");
        scratch.sh("printf 'x\\r\\n' >dos; echo 'dos text' >.gitattributes; touch -d yesterday dos; git add dos 2>&- || :");
        scratch.sh("git init -q nested; echo n >nested/n");
        let (files, metadata) =
            (contents(&scratch.repo), scratch.sh("find .git -type f -exec cksum {} + 2>&- || :"));
        let mut checkpoint = take(&scratch, &scratch.repo, &[]);
        scratch.sh("echo 1 >a.txt; rm -r src link dos; echo 2 >src; echo 3 >private; mkdir -p new/dir; echo 4 >new/dir/f");
        scratch.sh("echo 5 >nested/n");
        let expected =
            "M a.txt, D dos, D link, M nested/n, A new/dir/f, M private, A src, D src/b.txt";
        assert_eq!(summary(&checkpoint.seal().unwrap()), expected);

        let reopened =
            Checkpoint::open(&scratch.root.join("store"), &Settings::isolated()).unwrap();
        assert_eq!(reopened.undo().unwrap().len(), 8);
        assert_eq!(contents(&scratch.repo), files);
        assert_eq!(reopened.undo().unwrap().len(), 0);
        assert_eq!(scratch.sh("find .git -type f -exec cksum {} + 2>&- || :"), metadata);
    }
}

#[test]
fn undo_refuses_to_overwrite_later_edits_and_keeps_unrelated_ones() {
    let scratch = Scratch::git();
    let mut checkpoint = take(&scratch, &scratch.repo, &[]);
    scratch.sh("echo session >a.txt; echo session >new; rm -r src");
    assert!(matches!(checkpoint.undo(), Err(Error::NotSealed)));
    checkpoint.seal().unwrap();
    scratch.sh("echo user >>a.txt; echo user >src; echo user >unrelated");
    let before = contents(&scratch.repo);
    assert!(
        matches!(checkpoint.undo(), Err(Error::EditedSince(paths)) if paths == ["a.txt", "src"].map(PathBuf::from))
    );
    assert_eq!(contents(&scratch.repo), before);

    scratch.sh("echo session >a.txt; rm src");
    checkpoint.undo().unwrap();
    assert_eq!(scratch.sh("git status -s"), "?? unrelated");
}

#[test]
fn what_was_ignored_hidden_or_too_large_is_never_deleted_or_copied() {
    let scratch = Scratch::git();
    scratch.sh("echo data >.gitignore; mkdir data; echo precious >data/x; echo SECRET >.env; truncate -s 40M big");
    let mut checkpoint = take(&scratch, &scratch.repo, &[".env".into()]);
    assert_eq!(checkpoint.uncovered(), [Path::new("big")]);
    scratch.sh("rm .gitignore; mkfifo src/.gitignore src/.gitattributes");
    assert_eq!(summary(&checkpoint.seal().unwrap()), "D .gitignore");
    checkpoint.undo().unwrap();
    assert_eq!(scratch.sh("cat data/x .env; ls big"), "precious\nSECRET\nbig");
    assert_eq!(
        scratch.sh("git -C ../store cat-file --batch-all-objects --batch | grep -ac SECRET || :"),
        "0"
    );
}

#[test]
fn a_subdirectory_is_covered_alone_even_if_it_is_ignored() {
    let scratch = Scratch::git();
    scratch.sh("echo /scratch >.gitignore; mkdir -p scratch/app; echo 1 >scratch/app/f");
    let mut checkpoint = take(&scratch, &scratch.repo.join("scratch/app"), &[]);
    scratch.sh("echo user >a.txt; echo user >scratch/other; echo 2 >scratch/app/f");
    assert_eq!(summary(&checkpoint.seal().unwrap()), "M scratch/app/f");
}

#[test]
fn the_provider_commits_only_the_session_s_files_on_a_branch() {
    let scratch = Scratch::git();
    scratch.sh("echo '* text' >.gitattributes");
    scratch.sh("git add .; git commit -qm attributes; echo staged >a.txt; git add a.txt");
    let provider =
        InPlace::new(&scratch.repo, &scratch.root.join("home"), &Settings::isolated()).unwrap();
    let workspace = provider.acquire(&Acquire::new("w").branch("result")).unwrap();
    scratch.sh("printf 'new\\r\\n' >new.txt; rm src/b.txt");
    let before = scratch.users_state();
    workspace.commit("Work").unwrap().unwrap();
    assert_eq!(workspace.commit("Work").unwrap(), None);
    assert_eq!(
        scratch.sh("git show --format= --name-status result; git cat-file -s result:new.txt"),
        "A\tnew.txt\nD\tsrc/b.txt\n4"
    );
    assert_eq!(provider.list().unwrap(), [workspace.info().clone()]);
    assert_eq!(provider.release("w").unwrap().branch.as_deref(), Some("result"));
    assert_eq!(provider.list().unwrap(), []);
    assert_eq!(scratch.users_state(), before);
    scratch.assert_sound();
}

#[test]
fn a_second_seal_does_not_take_in_the_user_s_edits() {
    let scratch = Scratch::plain();
    let store = scratch.root.join("store");
    let mut checkpoint =
        Checkpoint::take(&scratch.repo, &store, &[], &Settings::isolated()).unwrap();
    std::fs::write(scratch.repo.join("by-session"), "").unwrap();
    assert_eq!(summary(&checkpoint.seal().unwrap()), "A by-session");
    std::fs::write(scratch.repo.join("by-user"), "").unwrap();
    assert_eq!(summary(&checkpoint.seal().unwrap()), "A by-session");
    assert!(!store.join("index").exists());
}

#[test]
fn a_tree_that_is_too_deep_is_refused_by_name() {
    let scratch = Scratch::plain();
    std::fs::create_dir_all(scratch.repo.join("d/".repeat(258))).unwrap();
    let store = scratch.root.join("store");
    let error = Checkpoint::take(&scratch.repo, &store, &[], &Settings::isolated()).unwrap_err();
    assert!(error.to_string().contains("more than 256 directories deep"), "{error}");
}
