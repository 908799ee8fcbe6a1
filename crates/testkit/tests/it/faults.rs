//! Agents that misbehave, played by the fake.

use std::time::Duration;

use agentcore_agent::store::State;
use agentcore_agent::{ControlError, MAX_LINE_BYTES, Request};
use agentcore_grants::Grants;
use agentcore_testkit::{FakeAgent, Rig, Tether};
use agentcore_types::{Ending, Event, Profile, Report, Usd};
use serde_json::json;

use crate::isolated;

async fn run(fake: FakeAgent) -> (Report, Vec<Event>) {
    let rig = Rig::with_fake(fake);
    rig.run(rig.request("Go.")).await
}

/// Prints a message whose text is `length` bytes.
fn long_message(length: usize) -> String {
    let (start, end) =
        (r#"{"type":"assistant","message":{"content":[{"type":"text","text":""#, r#""}]}}"#);
    format!("printf '%s' '{start}'; head -c {length} /dev/zero | tr '\\0' x; echo '{end}'")
}

#[test]
fn a_long_line_arrives_and_one_past_the_limit_is_announced_once() {
    isolated(async {
        let fake = FakeAgent::new()
            .shell(&long_message(20 << 20))
            .shell(&long_message(MAX_LINE_BYTES))
            .answers("Done.");
        let (report, events) = run(fake).await;
        let lengths: Vec<_> = events
            .iter()
            .filter_map(
                |event| if let Event::Text { text } = event { Some(text.len()) } else { None },
            )
            .collect();
        assert_eq!((report.ending, lengths), (Ending::Completed, vec![20 << 20, 5]));
        assert_eq!(events.iter().filter(|event| matches!(event, Event::Notice { .. })).count(), 1);
    });
}

#[test]
fn a_flood_on_stderr_before_a_large_prompt_is_read_goes_to_disk() {
    isolated(async {
        let fake = FakeAgent::silent()
            .shell("head -c 8388608 /dev/zero >&2; head -n 1 >/dev/null")
            .announces("2.1.358");
        let rig = Rig::with_fake(fake.answers("Done."));
        let (report, _) = rig.complete(rig.request(&"long ".repeat(200_000))).await;
        assert_eq!(report.directory.join("stderr.log").metadata().unwrap().len(), 8 << 20);
    });
}

#[test]
fn an_agent_that_stays_after_its_result_is_killed_and_still_completed() {
    isolated(async {
        let (report, _) = run(FakeAgent::new().answers_at_cost("Done.", 0.25).hangs()).await;
        assert_eq!(
            (report.ending, report.cost_usd),
            (Ending::Completed, Some(Usd::from_cents(25)))
        );
    });
}

#[test]
fn an_agent_that_chatters_after_its_result_is_not_waited_for() {
    isolated(async {
        let chatter = "while :; do echo still here; sleep 0.1; done";
        assert_eq!(
            run(FakeAgent::new().answers("Done.").shell(chatter)).await.0.ending,
            Ending::Completed
        );
    });
}

#[test]
fn the_last_of_two_results_is_reported() {
    isolated(async {
        let task = |subtype| json!({"type": "system", "subtype": subtype, "task_id": "t", "task_type": "local_agent"});
        // The subagent is busy for longer than an agent is given to leave, unless the session knows to wait.
        let announced =
            FakeAgent::new().prints(task("task_started")).answers("Started it.").reads_prompt();
        let rig = Rig::with_fake(
            announced.prints(task("task_notification")).answers_at_cost("It is done.", 2.0),
        );
        let mut session = rig.runner().start(rig.request("Go.")).await.unwrap();
        while session.next().await != Some(Event::Text { text: "Started it.".into() }) {}
        session.control().steer("Any news?").await.unwrap();
        assert_eq!(session.finish().await.text, "It is done.");

        let (report, _) =
            run(FakeAgent::new().answers_at_cost("First.", 1.0).answers_at_cost("Second.", 2.0))
                .await;
        assert_eq!(
            (report.text.as_str(), report.cost_usd),
            ("Second.", Some(Usd::from_cents(200)))
        );
    });
}

#[test]
fn one_tool_call_and_then_silence_is_a_stall_that_names_the_call() {
    isolated(async {
        let rig = Rig::with_fake(FakeAgent::new().calls("Bash", json!({})).hangs());
        let mut request = rig.request("Go.");
        request.profile.idle_timeout = Some(Duration::from_secs(3));
        assert_eq!(
            rig.run(request).await.0.ending,
            Ending::Stalled { last_event: "a call of the tool Bash".into() }
        );
    });
}

#[test]
fn a_failure_dressed_as_success_is_not_passed_on() {
    isolated(async {
        let (report, _) = run(FakeAgent::new().fails(429, "Slow down.")).await;
        assert_eq!(
            report.ending,
            Ending::NoCapacity { message: "Slow down.".into(), resets_at: None }
        );

        let limit = json!({"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": 1_800_000_000}});
        let (report, _) =
            run(FakeAgent::new().prints(limit).answers("You have hit your limit.")).await;
        assert_eq!(
            report.ending.to_string(),
            "no capacity until 2027-01-15T08:00:00Z: You have hit your limit."
        );

        let (report, _) =
            run(FakeAgent::new().says("Half done.").shell("echo oops >&2").exits(0)).await;
        let failure = Ending::Failed {
            message: "the agent exited with status 0 without a result: oops".into(),
        };
        assert_eq!((report.ending, report.text.as_str()), (failure, "Half done."));
    });
}

#[test]
fn what_is_not_understood_is_kept_raw_and_changes_nothing() {
    isolated(async {
        let fine =
            json!({"type": "rate_limit_event", "rate_limit_info": {"status": "allowed_warning"}})
                .to_string();
        let lines = ["Welcome, 🦀!".to_owned(), json!({"type": "novelty"}).to_string(), fine];
        let fake = lines
            .iter()
            .fold(FakeAgent::new(), FakeAgent::prints)
            .answers("The rate limit code is fixed.");
        let rig = Rig::with_fake(fake);
        let (report, events) =
            rig.complete(rig.request("Go.").fallback(Profile::new("claude"))).await;
        let raw: Vec<_> = events
            .into_iter()
            .filter_map(|event| if let Event::Raw { line } = event { Some(line) } else { None })
            .collect();
        assert_eq!((&raw[..], report.attempts.len()), (&lines[..], 0));
    });
}

/// The rig's fake leaves processes that try to survive and that hold its output open, and then does `last`.
fn with_daemons(last: impl FnOnce(FakeAgent) -> FakeAgent) -> (Rig, Tether) {
    let rig = Rig::new("claude");
    let tether = Tether::new(&rig.project());
    let fake = FakeAgent::silent()
        .reads_prompt()
        .shell(&tether.daemons())
        .shell("sleep 3600 &")
        .announces("2.1.358");
    last(fake).install(&rig.root().join("bin")).unwrap();
    (rig, tether)
}

#[test]
fn no_process_survives_any_ending() {
    isolated(async {
        let (rig, tether) = with_daemons(|fake| fake.answers("Done.").exits(0));
        assert_eq!(
            (rig.run(rig.request("Go.")).await.0.ending, tether.is_held()),
            (Ending::Completed, false)
        );

        let (rig, tether) = with_daemons(FakeAgent::hangs);
        let mut request = rig.request("Go.");
        request.profile.timeout = Some(Duration::from_millis(500));
        assert_eq!((rig.run(request).await.0.ending, tether.is_held()), (Ending::Timeout, false));

        let mut session = rig.runner().start(rig.request("Go.")).await.unwrap();
        session.next().await;
        assert!(tether.is_held());
        session.control().cancel();
        assert_eq!((session.finish().await.ending, tether.is_held()), (Ending::Cancelled, false));
    });
}

#[test]
fn dropping_the_handle_ends_the_tree_and_stores_a_report() {
    isolated(async {
        let (rig, tether) = with_daemons(FakeAgent::hangs);
        let mut session = rig.runner().start(rig.request("Go.")).await.unwrap();
        session.next().await;
        let stored = rig.runner().store().open(session.id()).unwrap();
        assert!(tether.is_held());
        drop(session);
        tether.wait_until_free();
        std::fs::File::open(stored.path()).unwrap().lock_shared().unwrap();
        assert!(
            matches!(stored.state().unwrap(), State::Finished(report) if report.ending == Ending::Cancelled)
        );
    });
}

#[test]
fn a_session_outlives_the_thread_that_started_it() {
    isolated(async {
        let rig = Rig::with_fake(FakeAgent::new().reads_prompt().answers("Still here."));
        let (runtime, runner, request) =
            (tokio::runtime::Handle::current(), rig.runner(), rig.request("Go."));
        let session = std::thread::spawn(move || runtime.block_on(runner.start(request)))
            .join()
            .unwrap()
            .unwrap();
        session.control().steer("Are you there?").await.unwrap();
        assert_eq!(session.control().prompt("More.").await, Err(ControlError::NotWarm));
        assert_eq!(session.finish().await.text, "Still here.");
    });
}

#[test]
fn the_kernel_stops_an_agent_that_ignores_its_tool_list() {
    isolated(async {
        let rig = Rig::with_fake(
            FakeAgent::new()
                .runs("cat code.txt")
                .runs("echo changed > code.txt")
                .runs("touch new.txt")
                .answers("Done."),
        );
        rig.write("code.txt", "kept");
        let (_, events) = rig
            .complete(
                Request::restricted([Profile::new("claude")], rig.project(), "Look.").unwrap(),
            )
            .await;
        let failed: Vec<_> = events
            .iter()
            .filter_map(|event| {
                if let Event::ToolResult { is_error, .. } = event { Some(*is_error) } else { None }
            })
            .collect();
        assert_eq!((failed, rig.read("code.txt").as_str()), (vec![false, true, true], "kept"));
    });
}

#[test]
fn an_agent_that_floods_a_reader_who_is_away_is_held_up_and_can_be_cancelled() {
    isolated(async {
        let rig = Rig::with_fake(FakeAgent::new().shell("yes flood"));
        let mut session = rig.runner().start(rig.request("Go.")).await.unwrap();
        while session.next().await != Some(Event::Raw { line: "flood".into() }) {}
        let stored = rig.runner().store().open(session.id()).unwrap();
        session.control().cancel();
        // The report is stored though nobody reads on.
        std::fs::File::open(stored.path()).unwrap().lock_shared().unwrap();
        assert!(stored.path().join("transcript.jsonl").metadata().unwrap().len() < 4 << 20);
        assert_eq!(session.finish().await.ending, Ending::Cancelled);
    });
}

#[test]
fn a_session_gets_only_granted_variables_and_cannot_forge_its_records() {
    isolated(async {
        let forge = r#"cd "$AGENTCORE_SESSION_DIR"; echo '{"status":"forged"}' > outcome.json; touch config/x || echo refused > "$OLDPWD/note""#;
        let mut rig = Rig::with_fake(FakeAgent::new().runs(forge).answers("Done."));
        rig.host.extend([("GRANTED", "1"), ("UNGRANTED", "1"), ("FACTORY_SETTING", "1")]);
        let mut request = rig.request("--help");
        request.grants = request.grants.env("GRANTED").env("FACTORY_*");
        let report = rig.runner().stripped_prefix("FACTORY_").run(request).await.unwrap();
        let given = FakeAgent::given(&report).unwrap();
        let has = |name: &str| given.env.contains(&format!("{name}=1"));
        assert_eq!(["GRANTED", "UNGRANTED", "FACTORY_SETTING"].map(has), [true, false, false]);
        assert_eq!(
            (given.prompts, rig.read("note").as_str()),
            (vec!["--help".to_owned()], "refused\n")
        );

        assert_eq!(report.outcome, None);

        let ungranted = rig
            .runner()
            .run(Request::new(Profile::new("claude"), rig.project(), Grants::new(), "Go."))
            .await;
        assert!(ungranted.unwrap_err().to_string().contains("no grants"));
    });
}

#[test]
fn one_conversation_is_not_resumed_twice_at_once_or_by_another_agent() {
    isolated(async {
        let rig = Rig::with_fake(FakeAgent::new().answers("Done."));
        let (first, _) = rig.complete(rig.request("Go.")).await;
        let warm =
            rig.runner().start(rig.request("Go on.").resume(&first.id).keep_warm()).await.unwrap();
        let twice = rig.runner().run(rig.request("Go on.").resume(&first.id)).await.unwrap_err();
        assert!(twice.to_string().contains("in use"), "{twice}");
        warm.finish().await;

        let mut other = rig.request("Go on.").resume(&first.id);
        other.profile = Profile::new("codex");
        assert!(
            rig.runner()
                .run(other)
                .await
                .unwrap_err()
                .to_string()
                .contains("no other agent can resume it")
        );
    });
}

#[test]
fn an_answer_that_was_cut_inside_a_character_still_ends_the_session() {
    isolated(async {
        let result = r#"{"type":"result","subtype":"success","result":"cut \ud83e"}"#;
        let rig = Rig::with_fake(FakeAgent::new().prints(result).exits(0));
        assert_eq!(rig.complete(rig.request("Go.")).await.0.text, "cut \u{fffd}");
    });
}
