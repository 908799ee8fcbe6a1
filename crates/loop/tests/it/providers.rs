//! The loop over the real codecs and HTTP client.

use std::time::Duration;

use agentcore_loop::{
    Agent, BoxError, ContextPolicy, Interceptor, NextTurn, Scope, State, async_trait,
};
use agentcore_model::scripted::{Cut, Reply, ScriptedServer};
use agentcore_model::{Backoff, Client, WireApi};
use serde_json::json;

use crate::fake::*;

/// A token whose claims name a ChatGPT account, which that one API needs.
const KEY: &str =
    "e30.eyJodHRwczovL2FwaS5vcGVuYWkuY29tL2F1dGgiOnsiY2hhdGdwdF9hY2NvdW50X2lkIjoiYSJ9fQ.x";

fn client(server: &ScriptedServer, api: WireApi) -> Client {
    Client::custom(api, server.base_url(api), "m").api_key(KEY).build().unwrap()
}

#[tokio::test]
async fn a_conversation_moves_through_every_api_and_stays_valid_for_each() {
    struct Tour(Vec<Client>);
    #[async_trait]
    impl Interceptor for Tour {
        async fn next_turn(&self, scope: &Scope, next: &mut NextTurn) -> Result<(), BoxError> {
            next.set_model(self.0[scope.turn() as usize % self.0.len()].clone());
            Ok(())
        }
    }
    let turns = WireApi::ALL.len() * 2;
    let step = |n| {
        Reply::thinking(format!("thought-{n}-"))
            .and_tool("t", json!({ "n": n }))
            .and_tool("t", json!({}))
    };
    let server = ScriptedServer::start((0..turns).map(step).chain([Reply::text("done")]));
    let tour = Tour(WireApi::ALL.map(|api| client(&server, api)).into());
    let builder = Agent::builder(tour.0[0].clone()).tool(echo("t", &Log::default()));
    let (result, _) = observe(builder.interceptor(tour).build().await.unwrap().prompt("hi")).await;
    assert_eq!((result.answer().unwrap().as_str(), result.spend.usage), ("done", server.billed()));

    for (turn, request) in server.requests().iter().enumerate() {
        let api = WireApi::ALL[turn % WireApi::ALL.len()];
        let results = request.tool_results();
        assert_eq!((request.api, results.len()), (api, turn * 2));
        let body = String::from_utf8_lossy(&request.body);
        for (index, result) in results.iter().enumerate() {
            assert_eq!(result.text.contains(&(index / 2).to_string()), index % 2 == 0, "{api}");
            let id = &result.call_id;
            assert!(
                id.is_empty() || body.matches(&format!("\"{id}\"")).count() == 2,
                "{api}: {id}"
            );
            assert!(api != WireApi::Mistral || id.len() == 9);
        }
        for earlier in 0..turn {
            let is_own = (turn - earlier) % WireApi::ALL.len() == 0;
            assert!(
                is_own || !body.contains(&format!("thought-{earlier}-")),
                "{api} saw {earlier}"
            );
        }
        assert!(turn < WireApi::ALL.len() || body.contains("thought-"), "{api} lost its own");
    }
}

#[tokio::test]
async fn half_a_call_and_then_the_end_of_the_stream_runs_nothing_and_is_retried() {
    for api in WireApi::ALL {
        let half =
            Reply::tool("t", json!({ "path": "somewhere" })).chunk_bytes(2).end_early(Cut::Midway);
        let (server, ran) = (ScriptedServer::start([half, Reply::text("ok")]), Log::default());
        let at_once = Backoff { initial: Duration::ZERO, ..Backoff::default() };
        let builder = Agent::builder(client(&server, api)).tool(echo("t", &ran)).retry(at_once);
        let (result, _) = observe(builder.build().await.unwrap().prompt("hi")).await;
        assert_eq!(
            (texts(&result.state.messages), ran.all()),
            (vec!["hi".into(), "ok".into()], vec![]),
            "{api}"
        );
    }
}

#[tokio::test]
async fn tools_with_awkward_names_are_each_reached() {
    let names = ["a.b".to_owned(), "a/b".to_owned(), "a_b".to_owned(), "x".repeat(90)];
    for api in WireApi::ALL {
        let server = ScriptedServer::respond(|request| match request.index {
            0 => request
                .tool_names()
                .iter()
                .fold(Reply::empty(), |r, name| r.and_tool(name, json!({}))),
            _ => Reply::text("ok"),
        });
        let tools = names.iter().map(|name| answering(name, name));
        let result = Agent::builder(client(&server, api))
            .tools(tools)
            .build()
            .await
            .unwrap()
            .prompt("hi")
            .await;
        assert_eq!(texts(&result.added[2..6]), names, "{api}");
    }
}

#[tokio::test]
async fn claudes_signatures_do_not_outlive_a_compaction() {
    let server = ScriptedServer::start([Reply::thinking("hm").and_text("ok").forever()]);
    let builder = || Agent::builder(client(&server, WireApi::Anthropic));
    let start = State::new(["task".to_owned(), "x".repeat(8000)]);
    let state = builder().build().await.unwrap().prompt("one").state(start).await.state;
    let agent =
        builder().context_policy(ContextPolicy::default().limit(1000, 0)).build().await.unwrap();
    let state = agent.prompt("two").state(state).await.state;
    agent.prompt("three").state(state).await.answer().unwrap();
    let signatures = |at: usize| {
        String::from_utf8_lossy(&server.requests()[at].body).matches("\"signature\"").count()
    };
    assert!(server.requests()[1].assistant_text().contains("ok"));
    assert_eq!([1, 2].map(signatures), [0, 1]);
}
