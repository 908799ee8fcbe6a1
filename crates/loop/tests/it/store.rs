use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use agentcore_loop::model::{Delta, Media, Replay};
use agentcore_loop::{
    Builder, Claim, ContextPolicy, Delivery, End, IfMissing, Page, RunError, Session, SessionError,
    Snapshot, SqliteStore, State, Store, StoreError, Tool, async_trait, validate_history,
};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::fake::*;

async fn open(builder: Builder, store: impl Store + 'static) -> Session {
    Session::open(builder.build().await.unwrap(), store, "s", IfMissing::Create).await.unwrap()
}

/// A store that can be made to fail, and that logs how many messages each save has to write.
struct Watched {
    inner: SqliteStore,
    broken: AtomicBool,
    written: Log<usize>,
}

fn watched() -> Arc<Watched> {
    let inner = SqliteStore::in_memory().unwrap();
    Arc::new(Watched { inner, broken: AtomicBool::new(false), written: Log::default() })
}

#[async_trait]
impl Store for Watched {
    async fn claim(&self, id: &str, if_missing: IfMissing) -> Result<Claim, StoreError> {
        self.inner.claim(id, if_missing).await
    }

    async fn save(
        &self,
        id: &str,
        owner: u64,
        snapshot: &Snapshot,
        unchanged: usize,
    ) -> Result<(), StoreError> {
        if self.broken.load(SeqCst) {
            return Err(StoreError::backend("disk full"));
        }
        self.written.push(snapshot.state.messages.len() - unchanged);
        self.inner.save(id, owner, snapshot, unchanged).await
    }
}

#[tokio::test]
async fn each_message_is_written_once_as_it_completes() {
    let store = watched();
    let model = Fake::new([call(&["t"]), call(&["t"]), say("ok")]);
    let session = open(model.agent().tool(answering("t", "x")), store.clone()).await;
    session.prompt("hi").await.answer().unwrap();
    assert_eq!(store.written.all(), [1, 1, 1, 1, 1, 1, 0]);
    assert_eq!(store.inner.load("s").await.unwrap(), session.snapshot().unwrap());
}

#[tokio::test]
async fn queues_modes_and_aborts_are_saved() {
    let store = SqliteStore::in_memory().unwrap();
    let model = Fake::new([vec![Step::Hang], say("ok")]);
    let session = open(model.agent(), store.clone()).await;
    session.set_delivery(Delivery::All, Delivery::OneAtATime);
    let mut run = session.prompt("hi").stream();
    until(&mut run, "message_end").await;
    until(&mut run, "message_start").await;
    session.steer("steer").await.unwrap();
    assert_eq!(texts(&store.load("s").await.unwrap().steering.messages), ["steer"]);
    session.abort().unwrap();
    assert_eq!(run.result().await.end, End::Aborted);

    let restored = open(model.agent(), store).await.snapshot().unwrap();
    assert_eq!(restored, session.snapshot().unwrap());
    assert!(restored.steering.delivery == Delivery::All && restored.last_error.is_some());
}

#[tokio::test]
async fn a_failed_save_is_reported_loses_nothing_in_memory_and_is_made_up_for() {
    let store = watched();
    let session = open(Fake::new([say("one"), say("two")]).agent(), store.clone()).await;
    let mut run = session.prompt("hi").stream();
    until(&mut run, "turn_end").await;
    store.broken.store(true, SeqCst);
    assert!(matches!(session.follow_up("x").await, Err(SessionError::Store(_))));
    assert_eq!(session.status().follow_ups, 0);
    assert!(matches!(run.result().await.error, Some(RunError::Store(_))));
    assert!(session.status().last_error.unwrap().contains("disk full"));
    assert!(matches!(session.prompt("unsaved").await.error, Some(RunError::Store(_))));

    store.broken.store(false, SeqCst);
    session.prompt("again").await.answer().unwrap();
    let stored = store.inner.load("s").await.unwrap().state.messages;
    assert_eq!(texts(&stored), ["hi", "one", "unsaved", "again", "two"]);
}

#[tokio::test]
async fn a_session_that_was_taken_over_runs_no_more_tools() {
    let (store, ran) = (SqliteStore::in_memory().unwrap(), Log::default());
    let old = open(Fake::new([call(&["t"])]).agent().tool(echo("t", &ran)), store.clone()).await;
    let mut run = old.prompt("hi").stream();
    until(&mut run, "message_end").await;
    let new = open(Fake::new([say("mine")]).agent(), store.clone()).await;
    assert!(matches!(run.result().await.error, Some(RunError::Store(StoreError::Superseded(_)))));
    assert!(ran.all().is_empty());
    new.run(()).await.answer().unwrap();
    assert_eq!(texts(&store.load("s").await.unwrap().state.messages), ["hi", "mine"]);
}

#[tokio::test]
async fn concurrent_writers_never_leave_a_mixture() {
    let folder = tempfile::tempdir().unwrap();
    let writers = (1..=6).map(|writer: usize| {
        let path = folder.path().join("db");
        tokio::spawn(async move {
            let store =
                tokio::task::spawn_blocking(|| SqliteStore::open(path)).await.unwrap().unwrap();
            let snapshot = State::new(vec![writer.to_string(); writer]).into();
            for _ in 0..10 {
                let owner = store.claim("s", IfMissing::Create).await.unwrap().owner;
                let saved = store.save("s", owner, &snapshot, 0).await;
                assert!(matches!(saved, Ok(()) | Err(StoreError::Superseded(_))), "{saved:?}");
                let stored = texts(&store.load("s").await.unwrap().state.messages);
                assert!(stored.iter().all(|text| *text == stored.len().to_string()), "{stored:?}");
            }
        })
    });
    futures::future::try_join_all(writers).await.unwrap();
}

#[tokio::test]
async fn sessions_are_listed_deleted_private_and_versioned() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("new/db");
    let store = SqliteStore::open(&path).unwrap();
    let mut owners = Vec::new();
    for id in ["c", "b", "a"] {
        owners.push(store.claim(id, IfMissing::Create).await.unwrap().owner);
    }
    store.save("c", owners[0], &State::new(["hi"]).into(), 0).await.unwrap();
    let list = async |page| {
        store
            .list(page)
            .await
            .unwrap()
            .into_iter()
            .map(|s| format!("{}{}", s.id, s.messages))
            .collect::<Vec<_>>()
    };
    assert_eq!(list(Page::default()).await, ["c1", "a0", "b0"]);
    assert_eq!(list(Page { limit: 1, offset: 1 }).await, ["a0"]);

    store.delete("c").await.unwrap();
    let missing = [
        store.delete("c").await.err(),
        store.load("c").await.err(),
        store.claim("c", IfMissing::Fail).await.err(),
    ];
    assert!(missing.iter().all(|error| matches!(error, Some(StoreError::NotFound(_)))));
    assert_eq!(store.claim("c", IfMissing::Create).await.unwrap().snapshot, Snapshot::default());

    let mode =
        |name: &str| folder.path().join(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(["new", "new/db", "new/db-wal"].map(mode), [0o700, 0o600, 0o600]);
    rusqlite::Connection::open(&path).unwrap().pragma_update(None, "user_version", 99).unwrap();
    assert!(matches!(SqliteStore::open(&path), Err(StoreError::Version { found: 99, .. })));
}

const CHILD_DATABASE: &str = "AGENTCORE_TEST_CHILD_DATABASE";

/// The test starts itself again, and that process is the one that is killed.
#[tokio::test]
async fn a_process_killed_in_the_middle_of_a_batch_restores_every_completed_message() {
    let tools = || [answering("first", "1"), hanging("stuck"), answering("quick", "2")];
    if let Some(path) = std::env::var_os(CHILD_DATABASE) {
        let model = Fake::new([call(&["first"]), call(&["stuck", "quick"])]);
        let session = open(model.agent().tools(tools()), SqliteStore::open(path).unwrap()).await;
        let mut run = session.prompt("hi").stream();
        until(&mut run, "tool_execution_end").await;
        until(&mut run, "tool_execution_end").await;
        session.steer("steer").await.unwrap();
        println!("\nready to die");
        panic!("not killed: {:?}", run.result().await);
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("db");
    let mut child = tokio::process::Command::new(std::env::current_exe().unwrap())
        .args(["a_process_killed_in_the_middle_of_a_batch", "--nocapture"])
        .env(CHILD_DATABASE, &path)
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    while lines.next_line().await.unwrap().unwrap() != "ready to die" {}
    child.kill().await.unwrap();

    let store = SqliteStore::open(&path).unwrap();
    let session = open(Fake::new([say("ok")]).agent().tools(tools()), store.clone()).await;
    assert_results(&session.state().messages, &[(false, "1"), (true, "unknown"), (false, "2")]);
    assert_eq!(texts(&session.run(()).await.added), ["steer", "ok"]);
    let stored = store.load("s").await.unwrap().state.messages;
    assert_eq!((validate_history(&stored), stored.len()), (Ok(()), 8));
}

async fn write_sample(path: &Path) {
    let signed =
        Delta::Replay(Replay { format: "sample".into(), data: r#"{"signature":"s"}"#.into() });
    let replies = [say(&"word ".repeat(2000)), with(call(&["chart"]), signed), call(&["pay"])];
    let model = Fake::new(replies.map(|reply| with(reply, input(100)))).priced();
    let chart = Tool::raw("chart", "", any_object(), |_, _| async {
        Ok(Media::bytes("image/png", vec![1, 2, 3]))
    });
    let builder = model.agent().tools([chart, answering("pay", "").needs_approval()]);
    let builder = builder.context_policy(ContextPolicy::default().limit(2000, 0));
    let session = open(builder, SqliteStore::open(path).unwrap()).await;
    session.prompt("Write a report.").await.answer().unwrap();
    let mut run = session.prompt("Chart it, then pay.").stream();
    until(&mut run, "turn_start").await;
    session.follow_up("Thanks.").await.unwrap();
    assert_eq!(run.result().await.end, End::AwaitingApproval);
}

/// Delete the sample and set `AGENTCORE_WRITE_SAMPLE` to make it anew.
#[tokio::test]
async fn the_stored_sample_opens_and_carries_on() {
    let sample = harness::fixture("loop/sessions-v1.sqlite");
    if std::env::var_os("AGENTCORE_WRITE_SAMPLE").is_some() {
        write_sample(&sample).await;
    }
    let folder = tempfile::tempdir().unwrap();
    std::fs::copy(sample, folder.path().join("db")).unwrap();
    let model = Fake::new([say("Paid."), say("Welcome.")]);
    let store = SqliteStore::open(folder.path().join("db")).unwrap();
    let session = open(model.agent().tool(answering("pay", "sent")), store).await;
    assert_eq!(session.status().spend.cost.unwrap().to_string(), "$0.3000");

    let result = session.run(()).approve("pay").await;
    assert_eq!(texts(&result.added), ["", "sent", "Paid.", "Thanks.", "Welcome."]);
    let sent = &model.requests()[0].messages;
    assert!(sent[1].text().contains("left out"));
    assert_eq!(sent[3].as_assistant().unwrap().replay.as_ref().unwrap().format, "sample");
    assert_eq!(sent[4].content(), [Media::bytes("image/png", vec![1, 2, 3]).into()]);
}
