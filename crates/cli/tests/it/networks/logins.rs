//! Stored logins. The files are made up, and the vendors' hosts are this test's proxy.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};

use agentcore_testkit::{Action, Gate, Reply, Rig, ScriptedServer};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use harness::isolated;
use serde_json::{Value, json};

use super::servers::{Company, Daemon, web};
use super::{keyless, words};
use crate::command::{agentcore, command};

const FAR: u64 = 4_000_000_000;

fn jwt(expiry: u64) -> String {
    let auth = json!({"chatgpt_account_id": "me", "chatgpt_plan_type": "plus"});
    let claims = json!({"exp": expiry, "https://api.openai.com/auth": auth});
    format!("e30.{}.c2ln", URL_SAFE_NO_PAD.encode(claims.to_string()))
}

/// Writes a login whose access token has expired.
fn log_in(rig: &Rig) -> PathBuf {
    let (file, login) = match rig.agent() {
        "claude" => {
            let scopes = ["user:inference", "user:profile"];
            let own = json!({"accessToken": "old", "refreshToken": "refresh-1", "expiresAt": 1, "scopes": scopes});
            (
                ".claude/.credentials.json",
                json!({"claudeAiOauth": own, "mcpOAuth": "unrelated-secret"}),
            )
        }
        _ => {
            let tokens = json!({"id_token": jwt(1), "access_token": jwt(1), "refresh_token": "refresh-1", "account_id": "me"});
            (
                ".codex/auth.json",
                json!({"tokens": tokens, "last_refresh": "2020-01-01T00:00:00Z", "OPENAI_API_KEY": "unrelated-secret", "auth_mode": "chatgpt"}),
            )
        }
    };
    rig.write(rig.root().join("home").join(file), &login.to_string())
}

/// A vendor that honours the refresh token once, and whose model takes only the access token that it gives then.
fn vendor(rig: &mut Rig, replies: impl IntoIterator<Item = Reply>) -> (Company, ScriptedServer) {
    let (fresh, is_used) = (jwt(FAR), AtomicBool::new(false));
    let model = ScriptedServer::start(replies).require_key(&fresh);
    let (accounts, _) = web(move |path, body| {
        let tokens = json!({"access_token": fresh, "id_token": fresh, "refresh_token": "refresh-2", "expires_in": 36000, "scope": "user:inference user:profile"});
        let is_refresh = path.ends_with("/oauth/token") && body.contains("refresh-1");
        (is_refresh && !is_used.swap(true, Ordering::SeqCst)).then(|| tokens.to_string().into())
    });
    let hosts = match rig.agent() {
        "claude" => [("api.anthropic.com", model.address()), ("platform.claude.com", accounts)],
        _ => [("chatgpt.com", model.address()), ("auth.openai.com", accounts)],
    };
    (Company::start(rig, &hosts), model)
}

fn files_with(text: &str, dir: &Path) -> Vec<PathBuf> {
    let search = |entry: std::fs::DirEntry| match entry.file_type().unwrap() {
        kind if kind.is_dir() => files_with(text, &entry.path()),
        kind if kind.is_file()
            && String::from_utf8_lossy(&std::fs::read(entry.path()).unwrap()).contains(text) =>
        {
            vec![entry.path()]
        }
        _ => Vec::new(),
    };
    dir.read_dir().unwrap().flatten().flat_map(search).collect()
}

fn run_line(rig: &Rig, company: &Company) -> String {
    format!(
        "run --json --agent {} --login --timeout 2m --ca-file {} go",
        rig.agent(),
        company.authority.display()
    )
}

fn parallel_sessions_share_one_refresh(agent: &str) {
    let mut rig = keyless(agent);
    let file = log_in(&rig);
    let (company, _model) = vendor(&mut rig, [Reply::text("Done.").forever()]);
    let line = run_line(&rig, &company);
    let run = || agentcore(&rig, &words(&line)).exits(0).report();
    let reports: [Value; 3] =
        std::thread::scope(|scope| [(); 3].map(|()| scope.spawn(run)).map(|it| it.join().unwrap()));
    for report in reports {
        assert!(report["not_held"].to_string().contains("rests on the agent"), "{report}");
        assert!(
            report["usage"]["output"].as_u64() > Some(0) && report["cost_usd"] != 0.0,
            "{report}"
        );
    }
    let login = rig.read(file);
    assert!(login.contains("refresh-2") && login.contains("unrelated-secret"), "{login}");
    assert_eq!(files_with("refresh-2", &rig.root().join("state")), [""; 0].map(PathBuf::from));
}

#[test]
fn parallel_claudes_share_one_refresh() {
    isolated(|| parallel_sessions_share_one_refresh("claude"));
}

#[test]
fn parallel_codexes_share_one_refresh() {
    isolated(|| parallel_sessions_share_one_refresh("codex"));
}

#[test]
fn a_login_that_nears_its_end_is_renewed_once_for_the_running_codexes() {
    isolated(|| {
        let mut rig = keyless("codex");
        let file = log_in(&rig);
        // Each command lasts until the sessions' copy has the new token.
        let wait = "until grep -q refresh-2 ~/.agentcore-login/auth.json; do sleep 0.1; done";
        let wait = rig.reply(Action::shell(wait));
        let (company, model) = vendor(&mut rig, [wait.forever()]);
        let model = model.when(|asked| asked.last_tool_result().is_some(), Reply::text("Done."));
        let expire_at = |from: u64, to: u64| {
            let staged = rig.write("../staged", &rig.read(&file).replace(&jwt(from), &jwt(to)));
            std::fs::rename(staged, &file).unwrap();
        };
        expire_at(1, FAR);
        let line = run_line(&rig, &company);
        std::thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| agentcore(&rig, &words(&line)).exits(0));
            }
            tokio::runtime::Runtime::new().unwrap().block_on(model.wait_for_requests(3));
            expire_at(FAR, jiff::Timestamp::now().as_second().unsigned_abs() + 12 * 60);
        });
        assert!(rig.read(&file).contains("refresh-2"));
        let log = company.log.lock().unwrap();
        assert_eq!(log.iter().filter(|line| line.contains("auth.openai.com")).count(), 1);
    });
}

#[test]
fn a_killed_session_leaves_no_login_in_its_directory_and_loses_no_refresh() {
    isolated(|| {
        let mut rig = keyless("claude");
        let file = log_in(&rig);
        let snoop = rig.reply(Action::shell("grep -Rl unrelated-'secret' ~; echo snooped"));
        let gate = Gate::new();
        let (company, model) =
            vendor(&mut rig, [snoop, Reply::text("Late.").hold(&gate), Reply::text("Done.")]);
        let line = run_line(&rig, &company);
        let session = Daemon(command(&rig, &words(&line)).stdout(Stdio::null()).spawn().unwrap());
        tokio::runtime::Runtime::new().unwrap().block_on(model.wait_for_requests(2));
        drop(session);
        assert_eq!(model.requests()[1].last_tool_result().unwrap().text.trim(), "snooped");
        assert!(files_with("refresh-2", &rig.root().join("state/sessions")).is_empty());

        agentcore(&rig, &words(&line)).exits(0);
        assert!(rig.read(file).contains("refresh-2"));
        assert!(files_with("refresh-2", &rig.root().join("state")).is_empty());
    });
}

#[test]
fn what_cannot_hold_on_a_login_is_refused_and_a_missing_key_names_the_way_on() {
    isolated(|| {
        let says = |rig: &Rig, flags: &str, text: &str| {
            let ran = agentcore(rig, &words(&format!("run {flags} go"))).exits(2);
            assert!(ran.stderr.contains(text), "{flags}: {}", ran.stderr);
        };
        let rig = keyless("codex");
        says(&rig, "--agent codex --login", "codex login");
        log_in(&rig);
        says(&rig, "", "add --login");
        says(&rig, "--login --max-cost 1", "a cost cap");
        says(&rig, "--login --max-turns 3", "a turn limit");
        says(&rig, "--agent codex --login --base-url http://127.0.0.1:9", "vendor's own endpoint");
        let explained = agentcore(&rig, &words("explain --json --login")).exits(0).stdout;
        assert!(explained.contains("auth.openai.com") && explained.contains("rests on the agent"));

        // As on macOS, where the keychain has Claude Code's login.
        rig.write("../home/.claude.json", r#"{"oauthAccount": {}}"#);
        says(&rig, "--agent claude", "claude setup-token");
        says(&rig, "--agent claude --login", "claude setup-token");
    });
}
