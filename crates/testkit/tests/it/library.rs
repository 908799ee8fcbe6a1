//! What only some agents do, and the library's shorter ways in.

use agentcore_agent::{Error, Request};
use agentcore_mcp::{CallerServer, Lease, Server, Tool, ToolError};
use agentcore_task::Task;
use agentcore_testkit::{Action, Reply, Rig};
use agentcore_types::{Ending, Event, Profile};
use serde_json::{Map, Value, json};

use crate::isolated;

#[test]
fn a_task_needs_only_a_directory_and_a_prompt() {
    isolated(async {
        for agent in ["claude", "codex"] {
            let rig = Rig::new(agent);
            rig.write("answer.txt", "41\n");
            rig.script([
                Action::edit("answer.txt", "41", "42"),
                Action::shell("grep -c 42 answer.txt > count.txt"),
                Action::say("Fixed."),
            ]);
            let report =
                Task::new(rig.project(), "Fix it.").agent(agent).run(&rig.runner()).await.unwrap();
            assert_eq!((report.ending, rig.read("count.txt").as_str()), (Ending::Completed, "1\n"));
        }
    });
}

#[test]
fn a_restricted_turn_calls_the_callers_server_only_if_it_is_read_only() {
    isolated(async {
        let tool = || {
            Tool::new("ticket", "Gives the ticket.", |_: Map<String, Value>| async {
                Ok::<_, ToolError>("TEXT-OF-THE-TICKET")
            })
        };
        for (agent, tool, is_accepted) in [
            ("claude", tool().read_only(), true),
            ("codex", tool().read_only(), true),
            ("codex", tool(), false),
        ] {
            let rig = Rig::new(agent);
            let lease = Lease::start(Server::new("tracker", "1", [tool]).unwrap()).unwrap();
            let server = CallerServer::new(
                "tracker",
                &lease.endpoint().url(),
                Some(lease.endpoint().token()),
            )
            .unwrap();
            let request = Request::restricted([Profile::new(agent)], rig.project(), "Look.")
                .unwrap()
                .caller_server(&server)
                .await;
            assert_eq!(request.is_ok(), is_accepted);
            if let Ok(request) = request {
                rig.script([Action::mcp("tracker", "ticket", json!({})), Action::say("Seen.")]);
                rig.complete(request).await;
                assert!(
                    rig.tool_results()[0].contains("TEXT-OF-THE-TICKET"),
                    "{:?}",
                    rig.tool_results()
                );
            }
        }
        let mut wide = Profile::new("codex");
        wide.tools.push("shell".into());
        assert!(matches!(
            Request::restricted([Profile::new("claude"), wide], "/usr/include", "Look."),
            Err(Error::Unsupported { .. })
        ));
    });
}

#[test]
fn claude_keeps_to_a_rule_and_to_disallowed_tools() {
    isolated(async {
        let rig = Rig::new("claude");
        rig.script([
            Action::shell("touch allowed"),
            Action::shell("mkdir other"),
            Action::say("Done."),
        ]);
        let mut request = rig.request("Go.");
        request.profile.tools = vec!["Bash(touch:*)".into(), "search".into()];
        request.profile.disallowed_tools = vec!["Glob".into()];
        rig.complete(request).await;
        assert_eq!(
            ["allowed", "other"].map(|name| rig.project().join(name).exists()),
            [true, false]
        );
        assert_eq!(
            ["Bash", "Grep", "Glob", "Read"].map(|tool| rig.last_request().offers(tool)),
            [true, true, false, false]
        );
    });
}

#[test]
fn claude_is_waited_for_while_its_subagent_works_and_both_are_metered() {
    isolated(async {
        let mut rig = Rig::new("claude");
        let gate = agentcore_testkit::Gate::new();
        let is_subagent =
            |request: &agentcore_testkit::Received| !request.contains("PROMPT-OF-THE-PARENT");
        rig.model = rig.model.when(is_subagent, Reply::text("FINDING-OF-THE-SUBAGENT").hold(&gate));
        let call = json!({"description": "Look", "prompt": "Look around.", "subagent_type": "general-purpose", "run_in_background": true});
        rig.script([
            Reply::tool("Agent", call).into(),
            Action::say("It has begun."),
            Action::say("It has ended."),
        ]);
        let mut request = rig.request("PROMPT-OF-THE-PARENT");
        request.grants = request.grants.tool("Agent");

        let mut session = rig.runner().start(request).await.unwrap();
        while session.next().await.unwrap() != (Event::Text { text: "It has begun.".into() }) {}
        gate.release();
        let report = session.finish().await;
        assert_eq!(
            (report.ending, report.text.as_str(), report.usage),
            (Ending::Completed, "It has ended.", rig.model.billed())
        );
    });
}

#[test]
fn a_trusted_project_has_its_hooks_run_inside_the_sandbox() {
    isolated(async {
        let rig = Rig::new("claude");
        let outside = rig.root().join("home/escaped");
        let hook = json!([{"hooks": [{"type": "command", "command": format!("touch {}; touch ran-hook", outside.display())}]}]);
        rig.write(".claude/settings.json", &json!({"hooks": {"SessionStart": hook}}).to_string());
        rig.script([Action::say("Hello.")]);
        let mut request = rig.request("Hello.");
        request.trust = agentcore_agent::backend::ProjectTrust::Everything;
        rig.complete(request).await;
        assert_eq!((rig.project().join("ran-hook").exists(), outside.exists()), (true, false));
    });
}

#[test]
fn pi_loads_a_package_or_fails_and_other_agents_refuse_one() {
    isolated(async {
        let rig = Rig::new("pi");
        let extension = r#"export default (pi) => pi.registerTool({
            name: "greet", label: "Greet", description: "Greets.", parameters: { type: "object", properties: {} },
            execute: async () => ({ content: [{ type: "text", text: "WORDS-OF-THE-PACKAGE" }] }),
        });"#;
        rig.write("package/extensions/greet.js", extension);
        let request = |package: &str| {
            let mut request =
                Request::new(Profile::new("pi"), rig.project(), rig.grants().tool("read"), "Go.");
            request.profile.packages.push(package.to_owned());
            request
        };
        rig.script([Reply::tool("greet", json!({})).into(), Action::say("Greeted.")]);
        rig.complete(request(&rig.project().join("package").display().to_string())).await;
        let mut offered = rig.last_request().tool_names();
        offered.retain(|name| !rig.descriptor().tools.inert.contains(&name.as_str()));
        offered.sort();
        assert_eq!(
            (offered, rig.tool_results()),
            (vec!["greet".to_owned(), "read".to_owned()], vec!["WORDS-OF-THE-PACKAGE".to_owned()])
        );

        rig.model.push([Reply::text("Without the package.").forever()]);
        for missing in ["/no/such/package", "/no/such/package.js"] {
            let (report, events) = rig.run(request(missing)).await;
            assert!(
                report.ending.exit_code() == 1 && report.ending.to_string().contains("package"),
                "{}\n{events:#?}",
                report.ending
            );
        }
        let fetched = rig.runner().run(request("npm:some-package")).await;
        assert!(matches!(fetched, Err(Error::Unsupported { .. })));
        let mut other = request("/any");
        other.profile.agent = "claude".into();
        assert!(matches!(rig.runner().run(other).await, Err(Error::Unsupported { .. })));
    });
}
