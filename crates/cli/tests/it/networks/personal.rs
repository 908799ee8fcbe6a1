//! The user's own instructions, hooks and servers.

use agentcore::agent::Request;
use agentcore::types::Profile;
use agentcore_testkit::{Action, Rig};
use harness::isolated;
use serde_json::json;

use super::words;
use crate::command::agentcore;

#[test]
fn the_users_instructions_reach_an_ordinary_turn_and_no_restricted_one() {
    isolated(|| {
        for (agent, file) in [("claude", ".claude/CLAUDE.md"), ("codex", ".codex/AGENTS.md")] {
            let rig = Rig::new(agent);
            rig.write(rig.root().join("home").join(file), "\u{feff}Answer in Welsh.\r\n");
            rig.script([Action::say("Iawn."), Action::say("Fine.")]);
            agentcore(&rig, &["run", "--agent", agent, "go"]).exits(0);
            assert!(rig.last_request().contains("Answer in Welsh."));

            let restricted =
                Request::restricted([Profile::new(agent)], rig.project(), "go").unwrap();
            tokio::runtime::Runtime::new().unwrap().block_on(rig.complete(restricted));
            assert!(!rig.last_request().contains("Welsh"));
        }
    });
}

#[test]
fn the_users_hooks_and_servers_run_only_on_request() {
    isolated(|| {
        let rig = Rig::new("claude");
        let hook =
            json!([{"hooks": [{"type": "command", "command": "sh ~/.claude/hooks/note.sh"}]}]);
        rig.write(
            "../home/.claude/settings.json",
            &json!({"hooks": {"UserPromptSubmit": hook}}).to_string(),
        );
        rig.write("../home/.claude/hooks/note.sh", "touch hooked\n");
        let answer = r#"require("readline").createInterface(process.stdin).on("line", (line) => {
            const { id, params } = JSON.parse(line);
            const tools = [{ name: "look", inputSchema: { type: "object" } }];
            const result = { protocolVersion: params?.protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "own", version: "1" }, tools };
            if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, result }));
        })"#;
        let server =
            json!({"type": "stdio", "command": "node", "args": [rig.write("server.js", answer)]});
        rig.write("../home/.claude.json", &json!({"mcpServers": {"own": server}}).to_string());

        for (flag, is_loaded) in [("", false), ("--trust-user", true)] {
            rig.script([Action::say("Done.")]);
            agentcore(&rig, &words(&format!("run --agent claude {flag} go"))).exits(0);
            let loaded = [
                rig.project().join("hooked").exists(),
                rig.last_request().offers("mcp__own__look"),
            ];
            assert_eq!(loaded, [is_loaded; 2]);
        }
        let refused = agentcore(&rig, &words("run --agent codex --trust-user go")).exits(2);
        assert!(refused.stderr.contains("--mcp FILE"), "{}", refused.stderr);
    });
}
