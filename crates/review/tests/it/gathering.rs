use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use agentcore_review::{Change, Error, Gather, Patch, Reviewer};
use agentcore_workspace::Settings;
use serde_json::json;

use crate::support::{Scripted, commit, git, output, write};

/// `main` and `topic` have each moved on since they parted.
fn project(dir: &Path) -> PathBuf {
    let project = dir.join("shop");
    fs::create_dir(&project).unwrap();
    git(&project, "init -q -b main");
    commit(
        &project,
        &[
            ("cart.py", "def total(items):\n    return 0\n"),
            ("pay.py", "total([])\n"),
            ("AGENTS.md", "BASE RULE\n"),
        ],
        "base",
    );
    git(&project, "branch topic");
    commit(&project, &[("only-on-main", "x\n")], "unrelated");
    git(&project, "checkout -q topic");
    std::os::unix::fs::symlink(dir, project.join("escape")).unwrap();
    commit(&project, &[("cart.py", "def total(items):\n    return 1\n")], "COUNT-ITEMS");
    project
}

fn gather(dir: &Path, edit: impl FnOnce(&mut Gather)) -> Result<Change, Error> {
    let mut gather = Gather::default();
    edit(&mut gather);
    gather.read(dir, &Settings::isolated())
}

fn every_byte(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = BTreeMap::new();
    for entry in fs::read_dir(dir).unwrap().map(Result::unwrap) {
        if entry.file_type().unwrap().is_dir() {
            files.extend(every_byte(&entry.path()));
        }
        files.insert(entry.path(), fs::read(entry.path()).unwrap_or_default());
    }
    files
}

#[tokio::test]
async fn a_branch_is_read_from_its_merge_base_and_the_repository_is_untouched() {
    let dir = tempfile::tempdir().unwrap();
    let project = project(dir.path());
    write(&project, &[("cart.py", "uncommitted\n")]);
    let before = every_byte(&project);
    let change = gather(&project, |gather| gather.head = Some("topic".into())).unwrap();
    let agent = Scripted::finding(json!([]));
    let report =
        Reviewer::new(agent.clone()).review(change, &dir.path().join("review")).await.unwrap();

    assert_eq!(every_byte(&project), before);
    assert_eq!(report.files.reviewed, ["cart.py", "escape"]);
    assert_eq!(report.revisions.head.unwrap(), git(&project, "rev-parse topic").trim());
    assert_eq!(report.revisions.base.unwrap(), git(&project, "merge-base main topic").trim());
    let brief = agent.turns("brief").remove(0);
    for expected in ["COUNT-ITEMS", "BASE RULE", "pay.py:1: total([])"] {
        assert!(brief.prompt.contains(expected), "{expected}");
    }
    assert!(fs::read_to_string(brief.dir.join("cart.py")).unwrap().contains("return 1"));
    assert!(!brief.dir.join(".git").exists() && !brief.dir.join("escape").exists());
}

#[tokio::test]
async fn the_working_copy_is_reviewed_without_its_secrets() {
    let dir = tempfile::tempdir().unwrap();
    let project = project(dir.path());
    assert!(gather(&project, |_| {}).unwrap().revisions.head.is_some());
    write(
        &project,
        &[("new.py", "x\n"), ("api/.env.local", "KEY=hunter2\n"), ("issue.md", "Count them\n")],
    );
    let before = every_byte(&project);
    let change =
        gather(&project.join("api"), |gather| gather.context = vec![project.join("issue.md")])
            .unwrap();
    let review = dir.path().join("review");
    let report = Reviewer::new(Scripted::finding(json!([]))).review(change, &review).await.unwrap();
    assert_eq!(every_byte(&project), before);
    assert_eq!(
        (report.files.reviewed.join(" "), report.revisions.head),
        ("cart.py escape new.py".into(), None)
    );
    assert!(report.not_gathered[0].contains(".env.local"));
    assert!(
        every_byte(&review)
            .values()
            .all(|bytes| !String::from_utf8_lossy(bytes).contains("hunter2"))
    );
}

#[tokio::test]
async fn work_in_other_repositories_is_listed_as_unreviewed() {
    let dir = tempfile::tempdir().unwrap();
    let project = project(dir.path());
    let repository = |name: &str| {
        git(&project, &format!("init -q {name}"));
        commit(&project.join(name), &[("lib.py", "x\n")], "first");
    };
    ["added", "clean", "edited", "moved"].into_iter().for_each(repository);
    commit(&project, &[(".gitignore", "ignored\n")], "submodules");
    let review = async |name: &str| {
        let (change, reviewer) =
            (gather(&project, |_| {}).unwrap(), Reviewer::new(Scripted::finding(json!([]))));
        (change.fingerprint(), reviewer.review(change, &dir.path().join(name)).await.unwrap())
    };
    let (before, report) = review("before").await;
    assert!(report.complete && report.files.skipped.is_empty());

    ["ignored", "vendor/new"].into_iter().for_each(repository);
    write(&project, &[("added/new.py", "y\n"), ("edited/lib.py", "y\n")]);
    commit(&project.join("moved"), &[("lib.py", "y\n")], "second");
    let (after, report) = review("after").await;
    let skipped: Vec<_> = report.files.skipped.iter().map(|file| file.path.as_str()).collect();
    assert_eq!(skipped, ["added", "edited", "moved", "vendor/new"]);
    assert!(report.files.skipped[1].detail.contains("submodule"));
    assert!(report.files.skipped[3].detail.contains("untracked repository"));
    assert_eq!(report.files.reviewed, [".gitignore", "cart.py", "clean", "escape"]);
    assert!(!report.complete && before != after);
}

#[tokio::test]
async fn a_patch_takes_its_files_from_the_repository_if_there_is_one() {
    let dir = tempfile::tempdir().unwrap();
    let project = project(dir.path());
    let patch = Patch::parse(git(&project, "diff main...topic")).unwrap();
    let applied = gather(&project, |gather| gather.patch = Some(patch.clone())).unwrap();
    assert!(applied.sources.is_some(), "a link in the patch is no misfit");
    git(&project, "checkout -q main");
    assert!(
        gather(dir.path(), |gather| gather.patch = Some(patch.clone())).unwrap().sources.is_none()
    );
    let change = gather(&project, |gather| gather.patch = Some(patch)).unwrap();
    let review = dir.path().join("review");
    Reviewer::new(Scripted::finding(json!([]))).review(change, &review).await.unwrap();
    assert!(fs::read_to_string(review.join("checkout/cart.py")).unwrap().contains("return 1"));
}

#[test]
fn a_clone_too_shallow_says_so() {
    let dir = tempfile::tempdir().unwrap();
    let project = project(dir.path());
    git(
        dir.path(),
        &format!("clone -q --depth 1 --no-single-branch file://{} shallow", project.display()),
    );
    let error =
        gather(&dir.path().join("shallow"), |gather| gather.base = Some("origin/main".into()))
            .unwrap_err();
    assert!(
        error.to_string().contains("too shallow")
            && error.remedy().unwrap().contains("fetch-depth: 0")
    );
}

#[test]
fn a_jj_repository_is_read_without_a_snapshot() {
    let dir = tempfile::tempdir().unwrap();
    let project = project(dir.path());
    output(&project, "jj", "git init --colocate");
    write(&project, &[("unsaved.py", "x\n")]);
    let before = every_byte(&project);
    assert_eq!(
        gather(&project, |_| {}).unwrap().patch.paths(),
        ["cart.py", "escape", "unsaved.py"]
    );
    assert_eq!(every_byte(&project), before);
}
