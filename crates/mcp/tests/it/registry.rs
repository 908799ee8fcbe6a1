//! Roles, typed tools and `done`.

use std::sync::{Arc, Mutex};

use agentcore_mcp::RolePolicy::{AllTools, NoTools, Reject};
use agentcore_mcp::*;
use agentcore_types::{Outcome, ValidOutcomes, WorkRef};
use serde_json::json;

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub(crate) struct Echo {
    text: String,
}

pub(crate) fn echo(name: &str) -> Tool {
    Tool::new(name, "Echoes.", |input: Echo| async move {
        assert_ne!(input.text, "panic");
        Ok(input.text)
    })
}

pub(crate) fn registry(empty: RolePolicy, unknown: RolePolicy) -> Registry {
    let mut registry = Registry::new(["writer", "boss"], empty, unknown).unwrap();
    registry.add(echo("echo").read_only()).unwrap().add(echo("secret").roles(["boss"])).unwrap();
    registry
}

#[test]
fn each_role_gets_its_share() {
    let count =
        |registry: &Registry, role| registry.server(role, "s", "1").ok().map(|it| it.tools().len());
    let lenient = registry(AllTools, NoTools);
    let counts = ["writer", "boss", "", "other"].map(|role| count(&lenient, role));
    assert_eq!(counts, [Some(1), Some(2), Some(2), Some(0)]);
    assert_eq!(["", "other"].map(|role| count(&registry(Reject, AllTools), role)), [None, Some(2)]);
}

#[test]
fn mistakes_are_caught_at_registration() {
    for roles in [&[][..], &["a", "a"], &[""]] {
        assert!(Registry::new(roles.iter().copied(), Reject, Reject).is_err());
    }
    let missing = RegistryError::NoSuchProperty { tool: "x".into(), property: "nope".into() };
    for (tool, expected) in [
        (echo(""), RegistryError::BadName(String::new())),
        (echo("secret").roles(["writer"]), RegistryError::Duplicate("secret".into())),
        (echo("x").roles(["other"]), RegistryError::UnknownRole("other".into())),
        (echo("x").schema(json!({ "type": "string" })), RegistryError::BadSchema("x".into())),
        (echo("x").narrow("nope", ["a"]), missing),
    ] {
        assert_eq!(registry(Reject, Reject).add(tool).unwrap_err(), expected);
    }
}

#[tokio::test]
async fn hidden_and_later_tools_look_like_missing_ones() {
    let mut registry = registry(Reject, Reject);
    registry.add(echo("pick").narrow("text", ["a", "b"])).unwrap();
    let client = registry.server("writer", "s", "1").unwrap().connect().await.unwrap();
    registry.add(echo("later")).unwrap();
    for name in ["secret", "later", "missing"] {
        let expected =
            ClientError::Rpc { code: -32602, message: format!("there is no tool {name:?}") };
        assert_eq!(client.call(name, json!({ "text": "a" })).await, Err(expected));
    }
    let pick = client.tools().await.unwrap().remove(1);
    assert_eq!(pick.input_schema["properties"]["text"]["enum"], json!(["a", "b"]));
    for (tool, text, fails) in [("pick", "c", true), ("echo", "panic", true), ("pick", "a", false)]
    {
        assert_eq!(client.call(tool, json!({ "text": text })).await.unwrap().is_error, fails);
    }
}

#[tokio::test]
async fn done_validates_and_reports() {
    let reported = Arc::new(Mutex::new(Vec::new()));
    let (store, work) = (reported.clone(), WorkRef::new("pr-1").tag("repo", "a"));
    let valid = ValidOutcomes::Only(vec!["approved".into(), "blocked".into()]);
    let done = Done::new(valid).role("reviewer").work(work.clone()).tool(move |outcome| {
        store.lock().unwrap().push(outcome.clone());
        async { if outcome.status == "blocked" { Err("disk full".into()) } else { Ok(outcome) } }
    });
    assert_eq!(done.info().input_schema["required"], json!(["status"]));
    assert_eq!(
        done.info().input_schema["properties"]["status"]["enum"],
        json!(["approved", "blocked"])
    );
    let rejected = done.call(&json!({ "status": "maybe" })).await;
    assert!(
        rejected.is_error && rejected.text().contains("reviewer: choose one of approved, blocked")
    );
    let accepted = done.call(&json!({ "status": " Approved ", "note": "fine" })).await;
    assert_eq!(accepted, "outcome recorded: approved".into());
    let outcome = Outcome { status: "approved".into(), note: Some("fine".into()), work };
    assert_eq!(*reported.lock().unwrap(), [outcome]);
    assert_eq!(
        done.call(&json!({ "status": "blocked" })).await,
        ToolError::from("disk full").into()
    );
    let statusless = Done::new(ValidOutcomes::Any).tool_with(
        |input: Echo, work| Outcome { status: input.text, note: None, work },
        |outcome| async { Ok(outcome) },
    );
    assert!(matches!(statusless, Err(RegistryError::NoSuchProperty { .. })));
}
