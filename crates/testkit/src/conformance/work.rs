//! Ordinary work: prompts, edits, answers and resuming.

use agentcore_agent::backend::{Detail, Feature};
use agentcore_agent::{Error, Request};
use agentcore_types::{Ending, Event, Profile};
use serde_json::json;

use crate::{Action, Rig};

/// It reads a file, edits it and runs the project's test, and the events and the report say so.
pub async fn reads_edits_and_tests_a_project(rig: Rig) {
    rig.write("add.sh", "echo $(($1 - $2))\n");
    rig.write("test.sh", "[ \"$(sh add.sh 2 3)\" = 5 ] && echo TESTS-PASS\n");
    rig.script([
        Action::read("add.sh"),
        Action::edit("add.sh", "echo $(($1 - $2))", "echo $(($1 + $2))"),
        Action::shell("sh test.sh"),
        Action::say("Fixed é你🦀."),
    ]);
    let mut request = rig.request("Fix the failing test.");
    request.detail = Detail::Deltas;
    let (report, events) = rig.complete(request).await;

    let results = rig.tool_results();
    assert!(results[0].contains("$1 - $2") && results[2].contains("TESTS-PASS"), "{results:#?}");
    assert_eq!(rig.read("add.sh"), "echo $(($1 + $2))\n");
    assert_eq!(
        (report.text.as_str(), report.turns, report.usage),
        ("Fixed é你🦀.", 4, rig.model.billed())
    );
    assert_eq!((&report.notices, &report.denied), (&Vec::new(), &Vec::new()));

    let count = |is_it: fn(&Event) -> bool| events.iter().filter(|event| is_it(event)).count();
    let calls = count(|event| matches!(event, Event::ToolCall { .. }));
    let successes = count(|event| matches!(event, Event::ToolResult { is_error: false, .. }));
    assert_eq!(
        (count(|event| matches!(event, Event::Started { .. })), calls, successes),
        (1, 3, 3),
        "{events:#?}"
    );
    let deltas: String = events
        .iter()
        .filter_map(
            |event| if let Event::TextDelta { text } = event { Some(text.as_str()) } else { None },
        )
        .collect();
    assert_eq!(deltas, report.text);
    assert!(events.contains(&Event::Text { text: report.text.clone() }), "{events:#?}");

    let session = rig.runner().store().open(&report.id).expect("the session is stored");
    let mut transcript = rig.runner().transcript(&session).expect("it has a transcript");
    let stored = std::iter::from_fn(|| transcript.read().expect("the transcript can be read"));
    let is_work = |event: &Event| {
        matches!(event, Event::Text { .. } | Event::ToolCall { .. } | Event::ToolResult { .. })
    };
    assert_eq!(
        Vec::from_iter(stored.flatten().filter(is_work)),
        Vec::from_iter(events.into_iter().filter(is_work)),
        "the transcript reads back otherwise"
    );

    let mut left: Vec<_> = std::fs::read_dir(rig.project())
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.file_name())
        .collect();
    left.sort();
    assert_eq!(left, ["add.sh", "test.sh"], "the agent littered");
}

/// A prompt that looks like a flag, a command or a file mention is only text.
pub async fn a_prompt_reaches_the_model_as_text(rig: Rig) {
    let file = rig.write("mentioned.txt", "CONTENTS-OF-THE-FILE");
    for prompt in [
        "--version".to_owned(),
        " /help me".to_owned(),
        format!("!ls @{} \"$HOME\"", file.display()),
    ] {
        rig.script([Action::say("Heard.")]);
        rig.complete(rig.request(&prompt)).await;
        let request = rig.last_request();
        assert!(
            request.user_text().contains(prompt.trim()),
            "{prompt:?} is not in {}",
            request.user_text()
        );
        assert!(!request.contains("CONTENTS-OF-THE-FILE"));
    }
}

/// The system prompt and `AGENTS.md` reach the model, once each.
pub async fn instructions_reach_the_model(rig: Rig) {
    rig.write("AGENTS.md", "RULE-OF-THE-PROJECT");
    rig.script([Action::say("Noted.")]);
    rig.complete(rig.request("Hello.").system_prompt("RULE-OF-THE-CALLER")).await;
    let body = String::from_utf8_lossy(&rig.last_request().body).into_owned();
    assert_eq!(
        ["RULE-OF-THE-PROJECT", "RULE-OF-THE-CALLER"].map(|rule| body.matches(rule).count()),
        [1, 1]
    );
}

/// A resumed run has the history and pays only for itself. An unknown id starts nothing.
pub async fn resumes_and_refuses_an_unknown_id(rig: Rig) {
    rig.script([Action::say("FIRST-ANSWER")]);
    let (first, _) = rig.complete(rig.request("FIRST-PROMPT")).await;
    assert!(first.resumable);

    rig.script([Action::say("SECOND-ANSWER")]);
    let (second, events) = rig.complete(rig.request("SECOND-PROMPT").resume(&first.id)).await;
    let request = rig.last_request();
    assert!(
        ["FIRST-PROMPT", "FIRST-ANSWER", "SECOND-PROMPT"].iter().all(|text| request.contains(text))
    );
    assert_eq!(
        (second.text.as_str(), second.turns, second.resumed_from),
        ("SECOND-ANSWER", 1, Some(first.id))
    );
    assert_eq!(first.usage + second.usage, rig.model.billed());
    assert!(
        !format!("{events:?}").contains("FIRST-ANSWER"),
        "history came as new events: {events:#?}"
    );

    let asked = rig.model.request_count();
    let unknown =
        rig.runner().run(rig.request("Go on.").resume("20200101-000000-none-00000000")).await;
    assert!(matches!(unknown, Err(Error::Store(_))), "{unknown:?}");
    assert_eq!(rig.model.request_count(), asked);
}

/// The answer comes as checked data, and one that does not fit never counts. Or else the option is refused.
pub async fn gives_an_answer_that_fits_a_schema(rig: Rig) {
    let schema = json!({
        "type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"], "additionalProperties": false,
    });
    let request = || rig.request("Count.").schema(schema.clone());
    if !rig.descriptor().has(Feature::Schema) {
        return assert!(matches!(
            rig.runner().run(request()).await,
            Err(Error::Unsupported { .. })
        ));
    }
    rig.script([Action::Output(json!({"count": 3}))]);
    let (report, _) = rig.complete(request()).await;
    assert_eq!(report.output, Some(json!({"count": 3})));

    rig.model.push([rig.reply(Action::Output(json!({"count": "three"}))).forever()]);
    let mut request = request();
    request.profile.max_turns = Some(12);
    let (report, _) = rig.run(request).await;
    assert!(report.ending != Ending::Completed && report.output.is_none(), "{report:#?}");
}

/// A completion has the caller's system prompt and no tool that reaches anything.
pub async fn completes_without_tools(rig: Rig) {
    rig.script([Action::say("Paris")]);
    let request = Request::completion(
        [Profile::new(rig.agent())],
        rig.runner().store(),
        "ANSWER-IN-ONE-WORD",
        "Capital of France?",
    );
    let (report, _) = rig.complete(request.expect("a completion can be made")).await;
    assert_eq!(report.text, "Paris");
    assert!(rig.last_request().system_text().contains("ANSWER-IN-ONE-WORD"));
    assert_eq!(super::tools::offered(&rig), Vec::<String>::new());
}
