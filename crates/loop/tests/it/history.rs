use agentcore_loop::model::{
    AssistantMessage, Block, Message, Replay, Role, SharedMessage, StopReason, ToolCall,
};
use agentcore_loop::{InvalidHistory, IssueKind, Violation, repair_history, validate_history};
use proptest::prelude::*;

use crate::fake::*;

fn reply(calls: &[(&str, &str, &str)]) -> AssistantMessage {
    let calls = calls.iter().map(|(id, name, json)| ToolCall::new(*id, *name, *json).into());
    let mut reply = AssistantMessage::new(calls.collect());
    reply.replay = Some(Replay { format: "f".into(), data: "1".into() });
    reply
}

fn result(id: &str, tool: &str, text: &str) -> SharedMessage {
    Message::tool_result(&ToolCall::new(id, tool, "{}"), text).into()
}

#[test]
fn each_rule_reports_its_issue_and_the_validator_its_violation() {
    use IssueKind::*;
    use Violation::*;
    let one = || SharedMessage::from(reply(&[("1", "t", "{}")]));
    let ok = || result("1", "t", "ok");
    let mut aborted = reply(&[("1", "t", "{}")]);
    aborted.stop_reason = StopReason::Aborted;
    let cases = [
        (vec![ok()], OrphanResult, vec![(DroppedOrphanToolResult, 0)]),
        (
            vec![one(), "hi".into(), ok()],
            MissingResult,
            vec![(AddedMissingToolResult, 0), (DroppedOrphanToolResult, 2)],
        ),
        (
            vec![aborted.into(), ok()],
            FailedAssistant,
            vec![(DroppedFailedAssistant, 0), (DroppedOrphanToolResult, 1)],
        ),
        (
            vec![reply(&[("1", "t", "{")]).into()],
            IncompleteCall,
            vec![(DroppedInvalidToolCall, 0), (DroppedFailedAssistant, 0)],
        ),
        (
            vec![reply(&[("0", "", "{}"), ("1", "t", "{}")]).into(), ok()],
            IncompleteCall,
            vec![(DroppedInvalidToolCall, 0)],
        ),
        (
            vec![reply(&[("1", "t", "{}"); 2]).into(), ok()],
            RepeatedCallId,
            vec![(NormalizedToolCallId, 0), (AddedMissingToolResult, 0)],
        ),
        (
            vec![one(), result("9", "t", ""), ok(), ok()],
            MissingResult,
            vec![(DroppedOrphanToolResult, 1), (DroppedOrphanToolResult, 3)],
        ),
    ];
    for (history, violation, expected) in cases {
        assert_eq!(validate_history(&history), Err(InvalidHistory { index: 0, violation }));
        let repair = repair_history(&history);
        assert_eq!(repair.issues.iter().map(|i| (i.kind, i.index)).collect::<Vec<_>>(), expected);
        let altered = matches!(expected[0].0, DroppedInvalidToolCall | NormalizedToolCallId);
        let mut replies = repair.messages.iter().filter_map(|message| message.as_assistant());
        assert!(replies.all(|reply| reply.replay.is_none() == altered));
    }
}

#[test]
fn results_are_reordered_and_renamed_without_an_issue() {
    let calls = reply(&[("1", "a", "{}"), ("2", "b", "{}")]).into();
    let repair =
        repair_history(&[calls, result("2", "wrong", "second"), result("1", "a", "first")]);
    assert!(repair.changed && repair.issues.is_empty());
    assert_eq!(texts(&repair.messages), ["", "first", "second"]);
    assert_eq!(repair.messages[2].as_tool_result().unwrap().tool_name, "b");
}

fn any_message() -> impl Strategy<Value = SharedMessage> {
    let id = || prop::sample::select(&["", "1", "2", "3", "call_m_1", "call_0_1"][..]);
    let name = || prop::sample::select(&["", "a", "a", "b"][..]);
    let arguments = prop::sample::select(&["{}", "{}", r#"{"a":1}"#, "", "{", "[]"][..]);
    let block = prop_oneof![
        1 => Just(Block::text("text")),
        4 => (id(), name(), arguments).prop_map(|(id, name, json)| ToolCall::new(id, name, json).into()),
    ];
    let assistant = (prop::collection::vec(block, 0..4), 0..8u8).prop_map(|(content, kind)| {
        let mut reply = AssistantMessage::new(content);
        match kind {
            0 => reply.stop_reason = StopReason::Error,
            1 => reply.error = Some("failed".into()),
            2 => reply.id.clear(),
            _ => reply.id = "m".into(),
        }
        reply.into()
    });
    prop_oneof![
        1 => Just(Message::user("user").into()),
        1 => Just(Message::system("system").into()),
        3 => assistant,
        5 => (id(), name()).prop_map(|(id, name)| result(id, name, "real")),
    ]
}

proptest! {
    #![proptest_config(harness::proptest_config())]

    #[test]
    fn repair_is_valid_deterministic_and_idempotent(history in prop::collection::vec(any_message(), 0..12)) {
        let repair = repair_history(&history);
        prop_assert_eq!(validate_history(&repair.messages), Ok(()));
        prop_assert_eq!(repair.changed, validate_history(&history).is_err());
        prop_assert_eq!(&repair, &repair_history(&history));

        let again = repair_history(&repair.messages);
        prop_assert!(!again.changed && again.issues.is_empty());
        prop_assert!(again.messages.iter().zip(&repair.messages).all(|(a, b)| a.ptr_eq(b)));
    }

    #[test]
    fn repair_loses_no_prompt_and_accounts_for_every_result(history in prop::collection::vec(any_message(), 0..12)) {
        let repair = repair_history(&history);
        let prompts = |messages: &[SharedMessage]| -> Vec<SharedMessage> {
            messages.iter().filter(|m| matches!(m.role(), Role::User | Role::System)).cloned().collect()
        };
        prop_assert_eq!(prompts(&repair.messages), prompts(&history));
        let issues = |kind| repair.issues.iter().filter(|issue| issue.kind == kind).count();
        prop_assert_eq!(
            results(&repair.messages).len() + issues(IssueKind::DroppedOrphanToolResult),
            results(&history).len() + issues(IssueKind::AddedMissingToolResult)
        );
    }
}
