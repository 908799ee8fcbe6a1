//! Importing a session's commits from a git directory that it could write.

use agentcore_workspace::{Acquire, Error, Provider, Rejection};

use crate::support::{Scratch, contents, session, sh};

#[test]
fn one_branch_is_imported_whether_loose_or_packed() {
    let scratch = Scratch::git();
    let (view, dir) = (scratch.writable_view(&scratch.repo, &[]), scratch.root.join("view"));
    assert_eq!(scratch.open().import(&dir, "result").unwrap(), None);
    session(
        &view,
        &scratch.repo,
        "git switch -qc mine; for n in $(seq 120); do seq $n 400 >f$n; done; git add .",
    );
    session(&view, &scratch.repo, "git commit -qm one; git tag t; git branch other; git gc -q");
    let before = scratch.users_state();
    scratch.open().import(&dir, "result").unwrap().unwrap();
    assert_eq!(scratch.users_state(), before);

    let resumed = scratch.writable_view(&scratch.repo, &[]);
    let tip =
        session(&resumed, &scratch.repo, "git commit -q --amend -m amended; git rev-parse HEAD");
    assert!(matches!(scratch.open().import(&dir, "main"), Err(Error::BranchCheckedOut(_))));
    assert_eq!(scratch.open().import(&dir, "result").unwrap().unwrap().to_string(), tip);
    assert_eq!(
        scratch.sh("git for-each-ref --format='%(refname:short) %(subject)'"),
        "main first\nresult amended"
    );
    scratch.assert_sound();
}

#[test]
fn a_workspace_takes_the_commits_and_then_the_rest() {
    let scratch = Scratch::git();
    let workspace = scratch.worktrees().acquire(&Acquire::new("w").branch("b")).unwrap();
    let dir = &workspace.info().path;
    session(
        &scratch.writable_view(dir, &[]),
        dir,
        "echo 1 >>a.txt; git commit -qam agent; echo 2 >left",
    );
    workspace.import(&scratch.root.join("view")).unwrap().unwrap();
    assert_eq!(sh(dir, "git status -s"), "?? left");
    workspace.commit("rest").unwrap();
    assert_eq!(scratch.sh("git log --format=%s b"), "rest\nagent\nfirst");
    assert!(matches!(workspace.import(&scratch.root.join("view")), Err(Error::BranchMoved(_))));
}

#[test]
fn a_change_to_a_hidden_path_is_refused_even_if_it_is_taken_back() {
    let change =
        "git update-index --no-skip-worktree src/b.txt; echo x >src/b.txt; git commit -qam bad";
    for script in [change.to_owned(), format!("{change}; git revert --no-edit HEAD")] {
        let scratch = Scratch::git();
        session(&scratch.writable_view(&scratch.repo, &["src"]), &scratch.repo, &script);
        let before = contents(&scratch.repo.join(".git"));
        let error = scratch.open().import(&scratch.root.join("view"), "result").unwrap_err();
        assert!(
            matches!(&error, Error::Import(Rejection::ForbiddenPath { path, .. }) if path == "src/b.txt"),
            "{error}"
        );
        assert_eq!(contents(&scratch.repo.join(".git")), before);
    }
}

#[test]
fn deleted_or_poisoned_metadata_leaves_the_repository_as_it_was() {
    let commit_tree = |tree: &str| format!("git commit-tree -m x {tree} >h; mv h $GIT_DIR/HEAD");
    let named = |name: &str| {
        commit_tree(&format!(
            "$(printf '040000 tree %s\\t{name}\\n' $(git rev-parse HEAD:src) | git mktree)"
        ))
    };
    let borrow = "git -C ../other --git-dir=.git rev-parse HEAD >$GIT_DIR/HEAD";
    let blob = "f=$GIT_DIR/objects/$(git rev-parse HEAD:a.txt | sed 's|..|&/|')";
    let scripts = [
        "rm -r $GIT_DIR/*".to_owned(),
        "rm -r $GIT_DIR/objects".to_owned(),
        "rm -r $GIT_DIR/refs $GIT_DIR/packed-refs".to_owned(),
        "rm $GIT_DIR/HEAD; mkfifo $GIT_DIR/HEAD".to_owned(),
        "echo 'ref: refs/../../../../other/.git/refs/heads/main' >$GIT_DIR/HEAD".to_owned(),
        "git rev-parse HEAD:a.txt >h; mv h $GIT_DIR/refs/heads/main".to_owned(),
        format!("{borrow}; echo $PWD/../other/.git/objects >>$GIT_DIR/objects/info/alternates"),
        format!("{borrow}; rm -r $GIT_DIR/objects; ln -s $PWD/../other/.git/objects $GIT_DIR/objects"),
        format!("{blob}; rm -f $f; mkfifo $f"),
        format!("{blob}; rm -f $f; echo garbage >$f"),
        format!("{blob}; mv -f $GIT_DIR/objects/$(echo swap | git hash-object -w --stdin | sed 's|..|&/|') $f"),
        "git gc -q; chmod +w $GIT_DIR/objects/pack/*; truncate -s 40 $GIT_DIR/objects/pack/*.pack".to_owned(),
        "git cat-file commit HEAD | sed 's/^author .*/author x <y> 01 +1/' | git hash-object -wt commit --literally --stdin >h; mv h $GIT_DIR/HEAD".to_owned(),
        named(".git"),
        named(".."),
    ];
    let scratch = Scratch::git();
    scratch.sh("git init -qb main ../other; git -C ../other commit -q --allow-empty -m private");
    let before = contents(&scratch.repo.join(".git"));
    for script in scripts {
        scratch.sh("rm -rf ../view");
        let view = scratch.writable_view(&scratch.repo, &[]);
        session(&view, &scratch.repo, &format!("echo 1 >>a.txt; git commit -qam work; {script}"));
        let result = scratch.open().import(&scratch.root.join("view"), "result");
        assert!(
            matches!(result, Err(Error::Import(Rejection::Damaged(_)))),
            "{script}: {result:?}"
        );
        assert_eq!(contents(&scratch.repo.join(".git")), before, "{script}");
    }
}

#[test]
fn the_private_directory_s_configuration_and_hooks_have_no_say() {
    let scratch = Scratch::git();
    let script = "git commit -q --allow-empty -m work; git config core.fsmonitor 'touch ../ran'; \
                  echo $PWD/.git >$GIT_DIR/commondir; echo '[broken' >>$GIT_DIR/config";
    session(&scratch.writable_view(&scratch.repo, &[]), &scratch.repo, script);
    scratch.open().import(&scratch.root.join("view"), "result").unwrap().unwrap();
    assert_eq!(scratch.sh("git log -1 --format=%s result; ls .."), "work\nrepo\nview");
}
