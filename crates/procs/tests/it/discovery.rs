use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use agentcore_procs::{Discovery, Identity, Record, Signal, StaleRecords};

use crate::{ready, shell};

const WAIT: &str = "echo; read line";

fn waiting() -> agentcore_procs::Command {
    shell(WAIT).stdin(agentcore_procs::Stdio::Piped)
}

#[test]
fn the_stored_sample_reads() {
    let identity = Record::read(&harness::fixture("procs/agent.pid")).unwrap();
    assert_eq!(identity.pid(), 4242);
    assert!(!identity.is_running());
}

#[tokio::test]
async fn a_recycled_id_is_never_found_or_signalled() {
    let sessions = tempfile::tempdir().unwrap();
    let record = sessions.path().join("one/agent.pid");
    fs::create_dir(record.parent().unwrap()).unwrap();
    let mut bystander = ready(waiting()).await;
    let sample = fs::read_to_string(harness::fixture("procs/agent.pid")).unwrap();
    fs::write(&record, sample.replace("4242", &bystander.id().to_string())).unwrap();

    let earlier = Record::read(&record).unwrap();
    earlier.signal(Signal::Interrupt).unwrap();
    earlier.stop(Duration::ZERO).await.unwrap();
    let discovery = Discovery::new(sessions.path());
    assert_eq!(discovery.run(StaleRecords::Keep).unwrap(), []);
    assert!(record.exists());
    assert_eq!(discovery.run(StaleRecords::Delete).unwrap(), []);
    assert!(!record.exists());

    bystander.stdin = None;
    assert_eq!(bystander.wait().await.unwrap().code(), Some(1));
}

#[tokio::test]
async fn records_and_markers_are_merged_within_the_scope() {
    let root = tempfile::tempdir().unwrap();
    let (sessions, session) = (root.path().join("sessions"), root.path().join("sessions/one"));
    fs::create_dir_all(&session).unwrap();
    let mut agent = ready(waiting().env("MARK", &session)).await;
    let deaf = shell("trap '' TERM; echo; read line").stdin(agentcore_procs::Stdio::Piped);
    let mut stray = ready(deaf.env("MARK", session.join("home"))).await;
    let _neighbour = ready(waiting().env("MARK", root.path().join("sessions-2/one"))).await;
    let _climber = ready(waiting().env("MARK", session.join("../../other"))).await;
    let _record = Record::write(&session, "agent", Identity::of(agent.id()).unwrap()).unwrap();

    assert_eq!(Discovery::new("").marker("MARK").run(StaleRecords::Keep).unwrap(), []);
    let found = Discovery::new(&sessions).marker("MARK").run(StaleRecords::Keep).unwrap();
    let [found] = found.as_slice() else { panic!("{found:?}") };
    let mut seen: Vec<_> =
        found.processes.iter().map(|p| (p.role.as_deref(), p.identity.pid())).collect();
    seen.sort();
    assert_eq!(
        (&found.session, seen),
        (&session, vec![(None, stray.id()), (Some("agent"), agent.id())])
    );

    found.stop(Duration::from_millis(50)).await.unwrap();
    assert_eq!(agent.wait().await.unwrap().signal(), Some(libc::SIGTERM));
    assert_eq!(stray.wait().await.unwrap().signal(), Some(libc::SIGKILL));
    assert!(!session.join("agent.pid").exists());
}
