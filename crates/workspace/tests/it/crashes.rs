//! Separate processes: killed after each step that reaches the disk, and many at once.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};

use agentcore_workspace::{Acquire, Error, Progress, Provider, ReplayError, Worktrees};
use rustix::process::{Signal, getpid, kill_process};
use tracing::span::{Attributes, Id, Record};

use crate::replay::{conflicting, request};
use crate::sign::{ssh_key, two_commits};
use crate::support::{Scratch, contents, open, output, sh};

/// Kills this process when the crate logs a step, after letting this many pass.
struct KillAfter(AtomicUsize);

impl tracing::Subscriber for KillAfter {
    fn enabled(&self, metadata: &tracing::Metadata<'_>) -> bool {
        metadata.target() == "agentcore_workspace::step"
    }
    fn event(&self, _: &tracing::Event<'_>) {
        if self.0.fetch_sub(1, Ordering::SeqCst) == 0 {
            kill_process(getpid(), Signal::KILL).unwrap();
        }
    }
    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }
    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

fn act(action: &str, dir: &Path) {
    let repo = open(dir);
    let provider = || Worktrees::new(&repo, &dir.with_file_name("home")).unwrap();
    match action {
        "start" => drop(repo.replay().unwrap().start(&request()).unwrap()),
        "resume" => drop(repo.replay().unwrap().resume(&[]).unwrap()),
        "abort" => repo.replay().unwrap().abort().unwrap(),
        "sign" => drop(repo.signer().sign("op", &two_commits()).unwrap()),
        "forget" => repo.signer().forget("op").unwrap(),
        "acquire" => drop(provider().acquire(&Acquire::new("w").branch("b").temporary()).unwrap()),
        "release" => drop(provider().release("w").unwrap()),
        worker => {
            for round in 0..4 {
                let name = format!("{worker}-{round}");
                let workspace = provider()
                    .acquire(&Acquire::new(&name).branch(format!("w/{name}")).temporary())
                    .unwrap();
                assert_eq!(
                    sh(&workspace.info().path, &format!("ls; echo work >{name}")),
                    "a.txt\nsrc"
                );
                workspace.commit(&name).unwrap().unwrap();
                assert_eq!(workspace.release().unwrap().saved, None);
                assert_eq!(provider().prune().unwrap(), []);
            }
        }
    }
}

/// This test's own binary, set to do one action in the repository instead of running the test.
fn child(scratch: &Scratch, action: &str, steps: usize) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap()]).current_dir(&scratch.repo);
    command
        .env("CHILD_ACTION", action)
        .env("CHILD_STEPS", steps.to_string())
        .stdout(Stdio::piped());
    command
}

/// In a child, does its action and exits.
fn be_child_if_asked() {
    let (Ok(action), Ok(steps)) = (std::env::var("CHILD_ACTION"), std::env::var("CHILD_STEPS"))
    else {
        return;
    };
    tracing::subscriber::set_global_default(KillAfter(steps.parse::<usize>().unwrap().into()))
        .unwrap();
    act(&action, &std::env::current_dir().unwrap());
    std::process::exit(0);
}

/// For each step of `action`: a new repository, a process that is killed at that step, and then `recover`.
fn kill_at_each_step(action: &str, prepare: impl Fn() -> Scratch, recover: impl Fn(&Scratch)) {
    for steps in 0.. {
        let scratch = prepare();
        let ended = child(&scratch, action, steps).output().unwrap();
        if ended.status.success() {
            return assert!(steps > 1, "{action} has too few steps to test");
        }
        assert_eq!(ended.status.signal(), Some(9), "{}", String::from_utf8_lossy(&ended.stdout));

        recover(&scratch);
    }
}

/// Takes a replay from wherever it is to its end, resolving the conflict when it is there.
fn finish_replay(scratch: &Scratch) {
    let replay = scratch.open().replay().unwrap();
    let mut state = replay.status().unwrap().unwrap_or_else(|| replay.start(&request()).unwrap());
    while state.candidate().is_none() {
        if state.progress != Progress::Interrupted {
            assert_eq!(state.conflicts(), [Path::new("a.txt")]);
            scratch.sh("echo both >a.txt");
        }
        state = replay.resume(&[]).unwrap();
    }
    assert_eq!(scratch.sh("cat a.txt one three"), "both\n1\n3");
    assert_eq!(replay.status().unwrap(), None);
}

fn replay_survives(
    new: impl Fn() -> Scratch,
    finished: impl Fn(&Scratch),
    aborted: impl Fn(&Scratch),
) {
    let stopped = || {
        let scratch = new();
        act("start", &scratch.repo);
        scratch.sh("echo both >a.txt");
        scratch
    };
    let finish = |scratch: &Scratch| {
        finish_replay(scratch);
        finished(scratch);
    };
    let original = contents(&new().repo);
    let abort = |scratch: &Scratch| {
        let result = scratch.open().replay().unwrap().abort();
        assert!(matches!(result, Ok(()) | Err(Error::Replay(ReplayError::NoReplay))), "{result:?}");
        assert_eq!(contents(&scratch.repo), original);
        aborted(scratch);
    };
    kill_at_each_step("start", &new, finish);
    kill_at_each_step("start", &new, abort);
    kill_at_each_step("resume", stopped, finish);
    kill_at_each_step("abort", stopped, abort);
}

#[test]
fn a_git_replay_survives_a_kill_at_each_step() {
    be_child_if_asked();
    let uninterrupted = conflicting();
    finish_replay(&uninterrupted);
    let expected = uninterrupted.sh("git rev-parse HEAD");
    let finished =
        |scratch: &Scratch| assert_eq!(scratch.sh("git status -s; git rev-parse HEAD"), expected);
    replay_survives(conflicting, finished, |scratch| {
        assert_eq!(scratch.sh("git status -sb"), "## main")
    });
}

#[cfg(feature = "jj")]
#[test]
fn a_jj_replay_survives_a_kill_at_each_step() {
    use crate::replay::with_jj::{LOG, conflicting_jj};

    be_child_if_asked();
    // All that is there besides the original commits, so stranded copies would show.
    let added = |scratch: &Scratch| scratch.sh(&format!("jj diff -s; {LOG} -r '~::bookmarks()'"));
    let finished = |scratch: &Scratch| assert_eq!(added(scratch), "|t2|t1|t0|");
    replay_survives(|| conflicting_jj(true), finished, |scratch| assert_eq!(added(scratch), "|"));
}

#[test]
fn signing_survives_a_kill_at_each_step() {
    be_child_if_asked();
    let keyed = || {
        let scratch = Scratch::git();
        ssh_key(&scratch);
        scratch
    };
    let list = "git for-each-ref --format='%(objectname)' refs/agentcore";
    kill_at_each_step("sign", keyed, |scratch| {
        let left = scratch.sh(list);
        let commits = scratch.open().signer().sign("op", &two_commits()).unwrap().commits;
        assert!(
            format!("{}\n{}", commits[0], commits[1]).starts_with(&left),
            "what was signed is adopted"
        );
        scratch.sh(&format!("git verify-commit {0} {0}~1", commits[1]));
    });
    let signed = || {
        let scratch = keyed();
        act("sign", &scratch.repo);
        scratch
    };
    kill_at_each_step("forget", signed, |scratch| {
        act("forget", &scratch.repo);
        assert_eq!(scratch.sh(list), "");
    });
}

fn workspaces_survive(new: impl Fn() -> Scratch, listing: &str, saved_work: &str) {
    let nothing_left = |scratch: &Scratch| {
        assert_eq!(
            scratch.sh(&format!("{listing} | wc -l; find ../home -type f; git branch --list b")),
            "1"
        );
    };
    kill_at_each_step("acquire", &new, |scratch| {
        assert_eq!(scratch.worktrees().prune().unwrap().len(), 1);
        nothing_left(scratch);
    });
    let edited = || {
        let scratch = new();
        act("acquire", &scratch.repo);
        scratch.sh("cd ../home/*/work/w; echo work >unsaved");
        scratch
    };
    kill_at_each_step("release", edited, |scratch| {
        scratch.worktrees().prune().unwrap();
        assert_eq!(scratch.sh(saved_work), "work");
        nothing_left(scratch);
    });
}

#[test]
fn workspaces_survive_a_kill_at_each_step() {
    be_child_if_asked();
    let saved_work =
        "git show $(git for-each-ref --format='%(refname)' | grep saved | head -1):unsaved";
    workspaces_survive(Scratch::git, "git worktree list", saved_work);
    #[cfg(feature = "jj")]
    workspaces_survive(|| Scratch::jj(true), "jj workspace list", saved_work);
}

#[test]
fn many_processes_make_and_release_workspaces_at_once() {
    be_child_if_asked();
    let run = |scratch: Scratch, listing: &str| {
        let before = scratch.users_state();
        let mut workers: Vec<_> =
            (0..8).map(|number| child(&scratch, &format!("p{number}"), usize::MAX)).collect();
        std::thread::scope(|scope| {
            workers.iter_mut().for_each(|worker| drop(scope.spawn(|| output(worker))))
        });
        assert_eq!(scratch.users_state(), before);
        assert_eq!(
            scratch.sh(&format!("{listing} | wc -l; git rev-list --count --branches=w")),
            "1\n33"
        );
        scratch.assert_sound();
    };
    run(Scratch::git(), "git worktree list");
    #[cfg(feature = "jj")]
    run(Scratch::jj(true), "jj workspace list");
}
