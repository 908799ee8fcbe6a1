//! `agentcore worker` as a member of a team.

use std::sync::mpsc::Receiver;

use agentcore_testkit::Action;
use serde_json::json;

use super::fail;
use super::worker::Site;

const TOKEN: &str = "forge-token-$0123456789";

/// A notice service with one notice.
fn board() -> (String, Receiver<String>) {
    let pending =
        json!({"notices": [{"id": 7, "text": "Bob merged the parser."}], "lease_token": "L"});
    super::http_server(move |_, _| pending.to_string().into())
}

fn team(agent: &str, board: &str) -> Site {
    let site = Site::real(agent);
    let (rig, [peers, tools]) = (&site.rig, super::echo_server(&site.rig));
    let peer = json!({"command": "node", "args": ["{{peers}}/echo.mts"], "env": {"TOKEN": "${FORGE_TOKEN}"}});
    let chat = json!({"when": "CHAT_TOKEN", "command": "missing"});
    rig.write("../mcp.json", &json!({"mcpServers": {"peer": peer, "chat": chat}}).to_string());
    rig.write("../tools.json", r#"{"peer": ["echo"]}"#);
    rig.write(
        "../words.json",
        r#"{"echo": [{"path": ["description"], "text": "Says it ${again}."}]}"#,
    );
    rig.write("../prompts/Objective.txt", "\u{feff}Write the {{name}} parser, for $HOME.\r\n\r\n");
    rig.write("../token", &format!("{TOKEN}\n"));
    site.configure(&format!(
        "grants.read = [{peers:?}, {tools:?}]
         [team]
         name = 'ada'
         fragments = 'prompts'
         mcp = 'mcp.json'
         allowed_tools = 'tools.json'
         descriptions.peer = 'words.json'
         notices = '{board}'
         variables.peers = {peers:?}
         forge = {{ url = '{board}', token = 'FORGE_TOKEN' }}
         secrets = {{ FORGE_TOKEN.file = 'token', CHAT_TOKEN.optional = true }}",
    ));
    site
}

#[test]
fn a_member_has_its_identity_instructions_filtered_servers_and_notices() {
    harness::isolated(|| {
        let (address, requests) = board();
        let site = team("claude", &address);
        let rig = &site.rig;
        let worker = site.start();
        let (mut wire, session) = site.session();
        let git = format!(
            "git var GIT_AUTHOR_IDENT; git config init.defaultBranch; echo url={address} | git credential fill | tee leaked"
        );
        rig.script([
            Action::mcp("peer", "echo", json!({"text": "hello"})),
            Action::shell(git),
            Action::say("Done."),
        ]);
        wire.complete(&session, "Begin.");

        let (request, results) = (rig.last_request(), rig.tool_results());
        assert!(
            request.contains("You are ada")
                && request.contains("Write the {{name}} parser, for $HOME.")
        );
        let mut offered = request.tool_names();
        offered.retain(|name| {
            name.starts_with("mcp__") || ["Agent", "AskUserQuestion"].contains(&name.as_str())
        });
        assert_eq!(offered, ["mcp__peer__echo"]);
        assert!(request.contains("Says it ${again}."));
        assert!(results[0].contains("hello\n\nBob merged the parser."), "{results:?}");
        assert_eq!(requests.recv().unwrap(), "GET /pending/ada HTTP/1.1");
        assert_eq!(
            requests.recv().unwrap(),
            r#"POST /shown/ada HTTP/1.1{"ids":[7],"lease_token":"L"}"#
        );
        for expected in
            ["ada <ada@agents.invalid>", "\nmain\n", &format!("username=ada\npassword={TOKEN}")]
        {
            assert!(results[1].contains(expected), "{results:?}");
        }

        let restored = site.stop_and_restore(worker);
        assert!(rig.read(restored.join("work/AGENTS.md")).contains("You are ada"));
        assert!(rig.read(restored.join("work/leaked")).contains("password=****"));
        fail(std::process::Command::new("grep").args(["-rF", TOKEN]).arg(restored), 1);
    });
}

#[test]
fn a_projects_own_instructions_stay_and_the_teams_join_them() {
    harness::isolated(|| {
        let (address, _requests) = board();
        let site = team("codex", &address);
        site.rig.write("AGENTS.md", "Use tabs.");
        let worker = site.start();
        let (mut wire, session) = site.session();
        site.rig
            .script([Action::mcp("peer", "echo", json!({"text": "hello"})), Action::say("Done.")]);
        wire.complete(&session, "Begin.");
        let request = site.rig.last_request();
        assert!(
            ["Use tabs.", "You are ada", "Bob merged the parser."]
                .iter()
                .all(|text| request.contains(text))
        );
        assert_eq!(
            site.rig.read(site.stop_and_restore(worker).join("work/AGENTS.md")),
            "Use tabs."
        );
    });
}

#[test]
fn a_wrong_team_is_refused_before_anything_is_made() {
    harness::isolated(|| {
        let site = team("codex", "http://127.0.0.1:9");
        site.rig.write("../leaky.md", "The key is {{OPENAI_API_KEY}}.");
        site.rig.write("../none.json", r#"{"peer": []}"#);
        for (setting, cause) in [
            ("team.instructions=leaky.md", "{{OPENAI_API_KEY}}, which is not a variable"),
            ("team.secrets.FORGE_TOKEN.file=gone", "there is no FORGE_TOKEN"),
            ("team.allowed_tools=none.json", "peer"),
            ("grants.env=['CI_TOKEN=0123456789abcdef']", "gives CI_TOKEN a value"),
            ("team.name=a'b", "cannot be the name"),
        ] {
            let printed = fail(&mut site.command(&["--set", setting]), 2);
            assert!(printed.contains(cause), "{printed}");
        }
        assert!(!site.state.exists());
    });
}

#[test]
fn a_members_commits_are_in_the_archived_repository() {
    harness::isolated(|| {
        let site = Site::real("codex");
        site.configure("team.name = 'ada'");
        let git = |script: &str, dir| {
            super::succeed(std::process::Command::new("sh").args(["-c", script]).current_dir(dir))
        };
        git(
            "git init -q && git -c user.name=a -c user.email=a@a commit -qm first --allow-empty",
            site.rig.project(),
        );
        let worker = site.start();
        let (mut wire, session) = site.session();
        site.rig.script([
            Action::shell("touch parser; git add parser; git commit -m 'Add it'"),
            Action::say("Done."),
        ]);
        wire.complete(&session, "Commit.");
        let log =
            git("git log --all --format='%an: %s'", site.stop_and_restore(worker).join("work"));
        assert!(log.contains("ada: Add it"), "{log}");
    });
}
