//! Real processes that share one ledger. Each is this test binary, running `worker`.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStderr, Command, Stdio};
use std::{env, thread};

use agentcore_ops::{Appended, Ledger};

use crate::{at, entry};

const APPENDERS: usize = 8;
const ENTRIES_EACH: usize = 60;
/// Bounds the workers that the test kills, should the test itself be killed first.
const ENDLESS: usize = 20_000;

/// Old and new entries share a day, so that each trim replaces the file that is being appended to.
const OLD: i64 = 10;
const NEW: i64 = 20;

struct Worker {
    child: Child,
    /// One line for each finished step.
    progress: Lines<BufReader<ChildStderr>>,
}

impl Worker {
    fn start(ledger: &Ledger, role: &str) -> Self {
        let mut child = Command::new(env::current_exe().unwrap())
            .args(["ledger_processes::worker", "--exact", "--ignored", "--nocapture"])
            .env("LEDGER", ledger.dir())
            .env("ROLE", role)
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let progress = BufReader::new(child.stderr.take().unwrap()).lines();
        Self { child, progress }
    }

    fn steps(&mut self, most: usize) -> Vec<String> {
        self.progress.by_ref().take(most).map(Result::unwrap).collect()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
#[ignore = "a process of the test below"]
fn worker() {
    let (Ok(dir), Ok(role)) = (env::var("LEDGER"), env::var("ROLE")) else { return };
    let ledger = Ledger::new(dir);
    let steps = if matches!(role.as_str(), "trimmer" | "victim") { ENDLESS } else { ENTRIES_EACH };
    for step in 0..steps {
        let session = format!("{role}-{step}");
        if role == "trimmer" {
            ledger.append(&entry(&session, OLD, 1)).unwrap();
            assert_eq!(ledger.trim_before(at(NEW)).unwrap(), 1);
        } else {
            assert_eq!(ledger.append(&entry(&session, NEW, 1)).unwrap(), Appended::Written);
            // Everyone races to record this one.
            ledger.append(&entry(&format!("shared-{}", step % ENTRIES_EACH), NEW, 1)).unwrap();
        }
        // One write, so that the kill cannot cut the line.
        let line = session + "\n";
        eprint!("{line}");
    }
}

#[test]
fn eight_processes_append_while_one_trims_and_one_is_killed() {
    let dir = tempfile::tempdir().unwrap();
    let ledger = Ledger::new(dir.path());
    let mut trimmer = Worker::start(&ledger, "trimmer");
    assert_eq!(trimmer.steps(1), ["trimmer-0"]);
    let mut victim = Worker::start(&ledger, "victim");
    let mut appenders: Vec<_> =
        (0..APPENDERS).map(|index| Worker::start(&ledger, &format!("w{index}"))).collect();

    let mut promised = victim.steps(ENTRIES_EACH / 3);
    victim.child.kill().unwrap();
    promised.extend(victim.steps(usize::MAX));
    thread::scope(|scope| {
        let readers =
            scope.spawn(|| (0..50).for_each(|_| drop(ledger.read_since(at(NEW)).unwrap())));
        for appender in &mut appenders {
            let steps = appender.steps(usize::MAX);
            assert!(appender.child.wait().unwrap().success(), "{steps:?}");
            assert_eq!(steps.len(), ENTRIES_EACH);
            promised.extend(steps);
        }
        readers.join().unwrap();
    });
    trimmer.child.kill().unwrap();
    let trims = trimmer.steps(usize::MAX);
    assert!(
        !trims.is_empty() && trims.iter().all(|step| step.starts_with("trimmer-")),
        "{trims:?}"
    );

    promised.extend((0..ENTRIES_EACH).map(|step| format!("shared-{step}")));
    assert_eq!(ledger.append(&entry("afterwards", NEW, 1)).unwrap(), Appended::Written);
    let entries = ledger.read_since(at(NEW)).unwrap();
    let recorded: BTreeSet<_> = entries.iter().map(|entry| &entry.session).collect();
    assert_eq!(recorded.len(), entries.len(), "a session was recorded twice");
    let lost: Vec<_> = promised.iter().filter(|session| !recorded.contains(session)).collect();
    assert!(lost.is_empty(), "{lost:?}");
}
