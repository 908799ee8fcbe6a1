//! Git worktrees, as the real git finds them.

use std::os::unix::fs::MetadataExt;

use agentcore_workspace::{Acquire, Error, Provider, Released, Unsupported, Worktrees};

use crate::support::{Scratch, contents, open, sh, summary};

#[test]
fn a_session_s_work_ends_on_a_branch_and_the_user_s_checkout_is_untouched() {
    let scratch = Scratch::git();
    scratch.sh("echo s >>a.txt; git stash -q; echo staged >>a.txt; git add a.txt; echo '*.log' >.git/info/exclude");
    let before = scratch.users_state();
    let provider = scratch.worktrees();
    let workspace = provider.acquire(&Acquire::new("one").branch("fix/it")).unwrap();
    let dir = workspace.info().path.clone();
    assert!(scratch.sh("git worktree list").contains(dir.to_str().unwrap()));
    assert_eq!(sh(&dir, "git status -sb"), "## fix/it");
    assert_eq!(provider.list().unwrap(), [workspace.info().clone()]);

    sh(
        &dir,
        "mv src/b.txt moved.txt; echo more >>a.txt; ln -s a.txt link; echo x >run; chmod +x run; touch out.log",
    );
    let expected = "M a.txt, A link, R src/b.txt moved.txt, A run";
    assert_eq!(summary(&workspace.changes().unwrap()), expected);
    let commit = workspace.commit("Do it").unwrap().unwrap();
    assert_eq!(sh(&dir, "git status -s; git rev-parse fix/it"), commit.to_string());
    assert_eq!(workspace.commit("Again").unwrap(), None);
    assert_eq!(summary(&provider.open("one").unwrap().changes().unwrap()), expected);

    let released = provider.release("one").unwrap();
    assert_eq!(
        (released.branch.as_deref(), released.saved, released.kept),
        (Some("fix/it"), None, None)
    );
    assert!(!dir.exists() && provider.list().unwrap().is_empty());
    assert_eq!(scratch.sh("git worktree list | wc -l"), "1");
    assert_eq!(scratch.users_state(), before);
    scratch.assert_sound();
}

#[test]
fn uncommitted_edits_are_carried_but_for_hidden_files() {
    let scratch = Scratch::git();
    scratch.sh("echo edit >>a.txt; echo new >new.txt; echo KEY >.env; echo KEY >src/b.txt; git add src; git init -q nested");
    let before = scratch.users_state();
    let request = Acquire::new("w").branch("b").carry_edits().hidden([".env", "src/b.txt"]);
    let workspace = scratch.worktrees().acquire(&request).unwrap();
    assert!(workspace.info().carried_edits);
    assert_eq!(
        sh(&workspace.info().path, "ls -A; cat a.txt src/b.txt"),
        ".git\na.txt\nnew.txt\nsrc\na\nedit\nb"
    );
    assert_eq!(workspace.changes().unwrap(), []);
    assert_eq!(workspace.release().unwrap(), Released::new("w"));
    assert_eq!(scratch.sh("git branch --list b"), "");
    assert_eq!(scratch.users_state(), before);
}

#[test]
fn release_saves_files_and_commits_that_no_branch_has() {
    let scratch = Scratch::git();
    let provider = scratch.worktrees();
    for script in ["echo work >new.txt", "echo work >new.txt; git add .; git commit -qm detached"] {
        let workspace = provider.acquire(&Acquire::new("w")).unwrap();
        sh(&workspace.info().path, script);
        let saved = workspace.release().unwrap().saved.unwrap();
        assert_eq!(
            scratch.sh(&format!("git gc -q --prune=now; git show {}:new.txt", saved.reference)),
            "work"
        );
    }
}

#[test]
fn a_directory_that_no_commit_can_hold_is_kept() {
    let scratch = Scratch::git();
    let provider = scratch.worktrees();
    let workspace = provider.acquire(&Acquire::new("w").branch("b")).unwrap();
    sh(
        &workspace.info().path,
        "git init -q sub; cd sub; echo x >x; git add x; git commit -qm inner",
    );
    workspace.commit("Outer").unwrap();
    assert_eq!(scratch.sh("git show b:sub/x"), "x");
    assert_eq!(
        sh(&workspace.release().unwrap().kept.unwrap(), "git -C sub log --format=%s"),
        "inner"
    );

    let workspace = provider.acquire(&Acquire::new("w")).unwrap();
    sh(&workspace.info().path, "echo work >new.txt; rm -r \"$(git rev-parse --git-dir)\"");
    assert_eq!(sh(&workspace.release().unwrap().kept.unwrap(), "cat new.txt"), "work");
}

#[test]
fn a_reused_checkout_comes_back_clean() {
    let scratch = Scratch::git();
    scratch.sh("mkdir d e gone; for f in same d/f e/f gone/f timed mode; do echo 1 >$f; done; echo out >.gitignore");
    scratch.sh("git add .; git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),sub; git commit -qm more");
    let provider = scratch.worktrees();
    let first = provider.acquire(&Acquire::new("first")).unwrap();
    let dir = first.info().path.clone();
    // An open directory keeps its inode number from being given to another.
    let held = std::fs::File::open(dir.join("src")).unwrap();
    scratch.sh("mkdir ../outside; echo safe >../outside/f");
    sh(
        &dir,
        &format!(
            "rm -r d; ln -s {:?} d; rm e/f; mkdir e/f; touch e/f/x",
            scratch.root.join("outside")
        ),
    );
    sh(
        &dir,
        "cp -p timed ref; echo 2 >timed; touch -r ref timed; chmod 600 mode; mkfifo pipe; rm gone/f",
    );
    sh(&dir, "mkdir -p out/deep empty; touch out/deep/x; chmod 500 out/deep");
    first.release().unwrap();

    scratch.sh("git rm -qr gone; echo 2 >src/b.txt; git add src; git commit -qm next; git worktree add -q --detach ../real");
    let second = provider.acquire(&Acquire::new("second")).unwrap();
    let dir = &second.info().path;
    assert_eq!(contents(dir), contents(&scratch.root.join("real")));
    assert_eq!(sh(dir, "git status -s --ignored"), "");
    assert_eq!(scratch.sh("cat ../outside/f"), "safe");
    assert_eq!(
        held.metadata().unwrap().ino(),
        dir.join("src").metadata().unwrap().ino(),
        "it was not reused"
    );
}

#[test]
fn prune_takes_what_was_abandoned_and_leaves_what_is_in_use() {
    let scratch = Scratch::git();
    let provider = scratch.worktrees();
    let held = provider.acquire(&Acquire::new("held").temporary()).unwrap();
    provider.acquire(&Acquire::new("lasting")).unwrap();
    sh(
        &provider.acquire(&Acquire::new("dropped").temporary()).unwrap().info().path,
        "echo work >w",
    );
    std::fs::remove_dir_all(&provider.acquire(&Acquire::new("deleted")).unwrap().info().path)
        .unwrap();

    let pruned = provider.prune().unwrap();
    let outcome: Vec<_> =
        pruned.iter().map(|one| (one.name.as_str(), one.saved.is_some())).collect();
    assert_eq!(outcome, [("deleted", false), ("dropped", true)]);
    assert!(matches!(provider.release("held"), Err(Error::WorkspaceBusy(_))));
    held.release().unwrap();
    assert_eq!(scratch.sh("git worktree list | wc -l"), "2");
}

#[test]
fn bad_requests_are_refused_and_leave_nothing() {
    let scratch = Scratch::git();
    scratch.sh("git branch old; git pack-refs --all");
    let provider = scratch.worktrees();
    let earlier = provider.acquire(&Acquire::new("taken")).unwrap();
    let refusal = |request: Acquire| provider.acquire(&request).unwrap_err();
    assert!(matches!(refusal(Acquire::new("taken")), Error::WorkspaceExists(_)));
    assert!(matches!(refusal(Acquire::new("../x")), Error::Invalid { .. }));
    assert!(matches!(refusal(Acquire::new("w").branch("a..b")), Error::Invalid { .. }));
    assert!(matches!(refusal(Acquire::new("w").branch("old/below")), Error::Invalid { .. }));
    assert!(matches!(refusal(Acquire::new("w").branch("main")), Error::BranchCheckedOut(_)));
    assert!(matches!(
        refusal(Acquire::new("w").branch("old").from("main")),
        Error::BranchExists(_)
    ));
    assert!(matches!(refusal(Acquire::new("w").from("nothing")), Error::UnknownRevision { .. }));
    assert_eq!(
        scratch.sh("ls ../home/*/work; git branch --format='%(refname:short)'"),
        "taken\nmain\nold"
    );

    provider.release("taken").unwrap();
    provider.acquire(&Acquire::new("taken")).unwrap();
    assert!(
        matches!(earlier.release(), Err(Error::NoWorkspace(_))),
        "a stale handle must not release its successor"
    );
}

#[test]
fn odd_shapes_work() {
    let scratch = Scratch::git();
    scratch.sh("git commit -q --allow-empty -m second; git worktree add -q ../linked; git gc -q");
    sh(
        &scratch.root,
        "git clone -q --depth 1 file://$PWD/repo shallow; git clone -q --bare repo bare",
    );
    sh(
        &scratch.root,
        "git init -q unborn; git init -q --object-format=sha256 wide; touch wide/carried",
    );
    for (name, commits) in
        [("repo/src", 3), ("linked", 3), ("shallow", 2), ("bare", 3), ("unborn", 1), ("wide", 2)]
    {
        let dir = scratch.root.join(name);
        let provider = Worktrees::new(&open(&dir), &scratch.root.join("home")).unwrap();
        let branch = format!("from/{name}");
        let workspace = provider.acquire(&Acquire::new("w").branch(&branch).carry_edits()).unwrap();
        assert_eq!(sh(&workspace.info().path, "git status -s; echo x >x"), "", "{name}");
        workspace.commit("New").unwrap();
        assert_eq!(workspace.release().unwrap().branch.as_ref(), Some(&branch));
        assert_eq!(
            sh(&dir, &format!("git fsck --strict --no-dangling; git rev-list --count {branch}")),
            commits.to_string()
        );
    }
}

#[test]
fn partial_clones_and_sparse_indexes_are_refused_by_name() {
    let scratch = Scratch::git();
    scratch.sh("git config uploadpack.allowFilter true; git clone -qn --filter=blob:none file://$PWD ../partial");
    scratch.sh("git sparse-checkout set --sparse-index other");
    for (name, why) in [("partial", Unsupported::PartialClone), ("repo", Unsupported::SparseIndex)]
    {
        let provider =
            Worktrees::new(&open(&scratch.root.join(name)), &scratch.root.join("home")).unwrap();
        let request =
            if name == "repo" { Acquire::new("w").carry_edits() } else { Acquire::new("w") };
        assert!(
            matches!(provider.acquire(&request), Err(Error::Unsupported(found)) if found == why),
            "{name}"
        );
    }
}

#[test]
fn a_tree_that_writes_into_metadata_or_outside_is_refused() {
    let scratch = Scratch::git();
    for name in ["..", ".GIT", ".jj"] {
        let tree = format!(
            "$(printf '040000 tree %s\\t{name}\\n' $(git rev-parse HEAD:src) | git mktree)"
        );
        let commit = scratch.sh(&format!("git commit-tree -m bad {tree}"));
        assert!(matches!(
            scratch.worktrees().acquire(&Acquire::new("w").from(commit)),
            Err(Error::Invalid { .. })
        ));
        assert_eq!(scratch.sh("ls ../home/*/work"), "");
    }
}
