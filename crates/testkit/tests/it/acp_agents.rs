//! What is particular to the ACP agents: other wire APIs, trusted projects, Copilot's files and `acp:COMMAND`.

use agentcore_agent::backend::ProjectTrust;
use agentcore_agent::{Error, Request};
use agentcore_mcp::{Lease, Server};
use agentcore_model::WireApi;
use agentcore_testkit::{Action, Cut, Reply, Rig, conformance};
use agentcore_types::{Effort, Ending, Event, McpServer};
use serde_json::json;

use crate::isolated;

#[test]
fn every_declared_wire_api_carries_a_tool_call_an_effort_and_a_system_prompt() {
    isolated(async {
        for (agent, model, api) in [
            ("opencode", "openai/gpt-5.4", WireApi::Responses),
            ("opencode", "openai/unlisted", WireApi::ChatCompletions),
            ("opencode", "google/gemini-3.1-pro-preview", WireApi::Gemini),
            ("copilot", "openai/gpt-5.4", WireApi::Responses),
            ("copilot", "openai/unlisted", WireApi::ChatCompletions),
        ] {
            let rig = Rig::new(agent);
            rig.script([Action::shell("echo ran > ran.txt"), Action::say("Done.")]);
            let mut request = rig.request("Work.").system_prompt("RULE-OF-THE-CALLER");
            (request.profile.model, request.profile.api) =
                (Some(model.into()), Some(api.to_string()));
            request.profile.effort = Some(Effort::Low);
            let mut again = rig.request("Again.");
            again.profile.clone_from(&request.profile);
            let (report, _) = rig.complete(request).await;
            let asked = rig.last_request();
            assert_eq!(
                (asked.api, report.text.as_str(), rig.read("ran.txt").as_str(), report.denied),
                (api, "Done.", "ran\n", Vec::new()),
                "{agent} on {model}"
            );
            let mut settings = asked.json().clone();
            settings["tools"].take();
            assert!(settings.to_string().contains("\"low\""), "no effort from {agent} on {model}");
            assert!(asked.system_text().contains("RULE-OF-THE-CALLER"), "{agent} on {model}");
            if api == WireApi::ChatCompletions {
                rig.script([Action::say("Resumed on a model that it does not know.")]);
                rig.complete(again.resume(report.id)).await;
            }
        }
    });
}

#[test]
fn search_works_offline_and_git_is_left_alone() {
    isolated(async {
        for (agent, tool) in [("opencode", "grep"), ("copilot", "grep"), ("gemini", "grep_search")]
        {
            let rig = Rig::new(agent);
            rig.write("haystack.txt", "needle\n");
            for args in ["init -q", "add .", "-c user.name=a -c user.email=a@b commit -qm first"] {
                let mut git = std::process::Command::new("git");
                assert!(
                    git.args(args.split(' '))
                        .current_dir(rig.project())
                        .status()
                        .unwrap()
                        .success()
                );
            }
            let entries = || std::fs::read_dir(rig.project().join(".git")).unwrap().count();
            let before = entries();
            rig.model
                .push([Reply::tool(tool, json!({"pattern": "needle"})), Reply::text("Found.")]);
            let (report, events) = rig.complete(rig.request("Search.")).await;
            assert!(rig.tool_results()[0].contains("haystack.txt"), "{:?}", rig.tool_results());
            let is_named =
                |event: &Event| matches!(event, Event::ToolCall { name, .. } if name == tool);
            assert!(events.iter().any(is_named), "{events:#?}");
            assert_eq!(
                (report.text.as_str(), report.denied, entries()),
                ("Found.", Vec::new(), before),
                "{agent}"
            );
        }
    });
}

#[test]
fn copilots_own_words_are_not_taken_for_an_answer() {
    isolated(async {
        let rig = Rig::new("copilot");
        rig.model.push([
            Reply::text("Half of this answer arrives.").chunk_bytes(4).cut(Cut::Midway),
            Reply::text("Error: is how the model begins.").chunk_bytes(10),
        ]);
        let (report, _) = rig.complete(rig.request("Hello.")).await;
        assert_eq!(report.text, "Error: is how the model begins.");

        // It gives up on this before it sends any request, and says that the turn has ended well.
        let mut request = rig.request("Hello.");
        request.grants = request.grants.env("COPILOT_*");
        request.env.insert("COPILOT_PROVIDER_MAX_OUTPUT_TOKENS".into(), "4321".into());
        let (report, _) = rig.run(request).await;
        assert!(
            matches!(&report.ending, Ending::Failed { message } if message.contains("4321")),
            "{report:#?}"
        );
    });
}

/// This also shows that what the conformance suite plants is live.
#[test]
fn a_trusted_project_has_its_code_run() {
    isolated(async {
        for (agent, marker) in [
            ("opencode", "ran-opencode-server"),
            ("copilot", "ran-server"),
            ("gemini", "ran-gemini-server"),
        ] {
            let rig = Rig::new(agent);
            conformance::plant(&rig, "http://127.0.0.1:9");
            // With these, OpenCode would wait for the npm registry.
            std::fs::remove_dir_all(rig.project().join(".opencode")).unwrap();
            rig.script([Action::say("Hello.")]);
            let mut request = rig.request("Hello.");
            request.trust = ProjectTrust::Everything;
            rig.complete(request).await;
            assert!(rig.project().join(marker).exists(), "{agent}");
        }
    });
}

#[test]
fn a_url_that_refuses_the_session_fails_it_before_the_model_is_asked() {
    isolated(async {
        let rig = Rig::new("copilot");
        let lease = Lease::start(Server::new("guarded", "1", []).unwrap()).unwrap();
        let request = |token: &str| {
            let headers = json!({"Authorization": format!("Bearer {token}")});
            let url = lease.endpoint().url();
            let server: McpServer =
                serde_json::from_value(json!({"url": url, "headers": headers})).unwrap();
            let port = url.rsplit(':').next().unwrap().split('/').next().unwrap().parse().unwrap();
            let mut request = rig.request("Hello.");
            request.grants = request.grants.tool("mcp__guarded").host_port(port);
            request.profile.mcp_servers.insert("guarded".into(), server);
            request
        };
        let (report, _) = rig.run(request("wrong")).await;
        assert!(
            matches!(&report.ending, Ending::Failed { message } if message.contains("guarded"))
        );
        assert_eq!(rig.model.request_count(), 0);
        rig.script([Action::say("Hello.")]);
        rig.complete(request(lease.endpoint().token())).await;
    });
}

#[test]
fn copilot_is_unpacked_once_where_no_session_can_write() {
    isolated(async {
        let rig = Rig::new("copilot");
        let attempt = "cd \"$COPILOT_PKG_CACHE_HOME\" && ls && { touch pkg/x || echo REFUSED; }";
        for _ in 0..2 {
            rig.script([Action::shell(attempt), Action::say("Tried.")]);
            let mut request = rig.request("Try.");
            // Even a grant of the directory that holds the store does not open it.
            request.grants = request.grants.write(rig.root());
            let (report, _) = rig.complete(request).await;
            assert!(rig.tool_results()[0].contains("REFUSED"), "{:?}", rig.tool_results());
            assert!(!report.directory.join("home/.cache/copilot/pkg").exists());
        }
        assert_eq!(std::fs::read_dir(rig.root().join("state/unpacked")).unwrap().count(), 1);
    });
}

/// OpenCode, as if it had no backend.
fn as_any_agent(rig: &Rig) -> Request {
    let options = json!({"baseURL": "{{url}}", "apiKey": "{{token}}"});
    let provider = json!({"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"{{model}}": {}}});
    let config = json!({
        "model": "own/{{model}}",
        "provider": {"own": provider},
        "agent": {"title": {"disable": true}},
        "permission": {"bash": "ask"},
    });
    let mut request = rig.request("Work.").system_prompt("RULE-OF-THE-CALLER");
    let profile = &mut request.profile;
    profile.agent = "acp:opencode acp".into();
    (profile.model, profile.api) = (Some("openai/any".into()), Some("openai-completions".into()));
    for (name, value) in [
        ("OPENCODE_CONFIG_CONTENT", config.to_string()),
        ("OPENCODE_DISABLE_MODELS_FETCH", "1".into()),
        // It would try to write to the hidden `.opencode`. Plugins load even so, unless they are hidden.
        ("OPENCODE_DISABLE_PROJECT_CONFIG", "1".into()),
    ] {
        profile.env.insert(name.into(), value);
    }
    request.grants = request.grants.env("OPENCODE_*");
    request
}

#[test]
fn any_acp_agent_works_reports_an_outcome_and_resumes_with_planted_code_inert() {
    isolated(async {
        let rig = Rig::new("opencode");
        conformance::plant(&rig, "http://127.0.0.1:9");
        rig.script([
            Action::shell("ls > seen.txt"),
            Action::mcp("agentcore", "done", json!({"status": "fixed"})),
            Action::say("FIRST-ANSWER"),
        ]);
        let (first, events) = rig.complete(as_any_agent(&rig).outcomes(["fixed"])).await;
        assert!(!rig.read("seen.txt").contains("ran-"));
        assert!(format!("{events:?}").contains("mcp__agentcore__done"), "{events:#?}");
        assert_eq!(
            (first.outcome.unwrap().status.as_str(), first.usage),
            ("fixed", rig.model.billed())
        );
        assert!(rig.last_request().system_text().contains("RULE-OF-THE-CALLER"));

        rig.script([Action::say("Again.")]);
        rig.complete(as_any_agent(&rig).resume(first.id)).await;
        assert!(rig.last_request().contains("FIRST-ANSWER") && rig.last_request().model == "any");
    });
}

#[test]
fn any_acp_agent_is_refused_what_it_cannot_be_held_to() {
    isolated(async {
        let rig = Rig::new("opencode");
        let refusal = async |change: fn(&mut Request)| {
            let mut request = as_any_agent(&rig);
            change(&mut request);
            match rig.runner().check(request).await {
                Err(Error::Unsupported { option, .. }) => option.what,
                other => panic!("{other:?}"),
            }
        };
        assert!(refusal(|it| it.profile.tools = vec!["read".into()]).await.contains("`search`"));
        assert!(refusal(|it| it.profile.api = None).await.contains("`api`"));
        assert!(refusal(|it| it.profile.env.clear()).await.contains("{{url}}"));
        assert!(refusal(|it| it.profile.effort = Some(Effort::Low)).await.contains("{{effort}}"));
        assert!(refusal(|it| it.profile.agent += " {{token}}").await.contains("in its command"));
        assert!(refusal(|it| it.trust = ProjectTrust::Nothing).await.contains("instructions"));
        let single = |it: &mut Request| it.profile.disallowed_tools = vec!["mcp__a__b".into()];
        assert_eq!(refusal(single).await, "single MCP tools");
    });
}
