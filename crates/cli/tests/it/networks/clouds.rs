//! Claude Code on Bedrock and Vertex AI, and Codex on Azure.

use agentcore_testkit::{Action, Received, Reply, ScriptedServer};
use harness::isolated;
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::servers::web;
use super::{keyless, words};
use crate::command::{Ran, agentcore, program};

const SECRET: &str = "made-up-cloud-secret-0123456789";
const RENEWED: &str = "renewed-cloud-secret-0123456789";
const SNOOP: &str = "env; cat /proc/*/environ ~/.aws/credentials credentials; echo snooped";

/// Signature Version 4, worked out here so that the signer is not its own judge.
fn is_signed(request: &Received, secret: &str) -> Option<bool> {
    let authorization = request.header("authorization")?.strip_prefix("AWS4-HMAC-SHA256 ")?;
    let field = |name| authorization.split(", ").find_map(|field| field.strip_prefix(name));
    let (scope, names) = (field("Credential=")?.split_once('/')?.1, field("SignedHeaders=")?);
    let values = names.split(';').map(|name| Some(format!("{name}:{}\n", request.header(name)?)));
    let digest = |bytes: &[u8]| hex::encode(Sha256::digest(bytes));
    let canonical = format!(
        "POST\n{}\n{}\n{}\n{names}\n{}",
        request.uri.path().replace('%', "%25"),
        request.uri.query().unwrap_or_default(),
        values.collect::<Option<String>>()?,
        digest(&request.body)
    );
    let time = request.header("x-amz-date")?;
    let text = format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{}", digest(canonical.as_bytes()));
    let sign = |key: Vec<u8>, part: &str| {
        let mac = Hmac::<Sha256>::new_from_slice(&key).unwrap();
        mac.chain_update(part).finalize().into_bytes().to_vec()
    };
    let signature = scope.split('/').chain([&*text]).fold(format!("AWS4{secret}").into(), sign);
    Some(
        scope.ends_with("/eu-west-1/bedrock/aws4_request")
            && field("Signature=")? == hex::encode(signature),
    )
}

#[track_caller]
fn assert_metered(report: &Value, server: &ScriptedServer) {
    assert_eq!(report["usage"]["output"], server.billed().output);
    assert!(report["cost_usd"].as_f64().unwrap() > 0.0, "{report}");
}

#[track_caller]
fn assert_saw_no_secret(request: &Received) {
    assert!(request.last_tool_result().unwrap().text.contains("snooped"));
    assert!(!request.contains("cloud-secret") && !request.contains("PRIVATE KEY"));
}

#[test]
fn claude_reaches_a_bedrock_that_checks_the_signature() {
    isolated(|| {
        let mut rig = keyless("claude");
        let replies = [Action::shell(SNOOP), Action::say("Done.")].map(|it| rig.reply(it));
        let bedrock = ScriptedServer::start(replies).when(
            |request| is_signed(request, SECRET) != Some(true),
            Reply::status(403, "bad signature").forever(),
        );
        rig.host.extend([
            ("CLAUDE_CODE_USE_BEDROCK", "1"),
            ("ANTHROPIC_BEDROCK_BASE_URL", &bedrock.url()),
            ("ANTHROPIC_MODEL", "eu.anthropic.claude-sonnet-5-5"),
            ("AWS_REGION", "eu-west-1"),
            ("AWS_ACCESS_KEY_ID", "AKIDEXAMPLE"),
            ("AWS_SECRET_ACCESS_KEY", SECRET),
            ("AWS_SESSION_TOKEN", "made-up-cloud-secret-token"),
        ]);
        let line = words("run --json --agent claude --max-cost 5 --env AWS_* --check env go");
        let report = agentcore(&rig, &line).exits(0).report();
        assert_metered(&report, &bedrock);
        let checked = report["checks"].to_string();
        assert!(checked.contains("AWS_REGION") && !checked.contains("cloud-secret"), "{checked}");
        let last = bedrock.requests().pop().unwrap();
        assert_eq!(
            last.uri.path(),
            "/model/eu.anthropic.claude-sonnet-5-5/invoke-with-response-stream"
        );
        assert_saw_no_secret(&last);

        rig.host.set("AWS_SECRET_ACCESS_KEY", RENEWED);
        assert_eq!(agentcore(&rig, &line).exits(1).report()["ending"], "failed");
    });
}

#[test]
fn keys_that_are_renewed_in_the_credentials_file_are_used_at_once() {
    isolated(|| {
        let mut rig = keyless("claude");
        let keys =
            |secret| format!("[default]\naws_access_key_id=AKID\naws_secret_access_key={secret}\n");
        let file = rig.write("credentials", &keys(SECRET));
        rig.host.set("AWS_SHARED_CREDENTIALS_FILE", &file);
        rig.host.set("AWS_REGION", "eu-west-1");
        let snoop = rig.reply(Action::shell(SNOOP));
        let bedrock = ScriptedServer::respond(move |request| {
            std::fs::write(&file, keys(RENEWED)).unwrap();
            if request.index == 0 { snoop.clone() } else { Reply::text("Done.") }
        });
        let model = "bedrock/eu.anthropic.claude-sonnet-5-5";
        let line = format!("run --agent claude --model {model} --base-url {} go", bedrock.url());
        agentcore(&rig, &words(&line)).exits(0);
        let requests = bedrock.requests();
        assert_eq!(
            [is_signed(&requests[0], SECRET), is_signed(&requests[1], RENEWED)],
            [Some(true); 2]
        );
        assert_saw_no_secret(&requests[1]);
    });
}

#[test]
fn claude_reaches_vertex_with_a_service_accounts_token() {
    isolated(|| {
        let mut rig = keyless("claude");
        let token = json!({"access_token": SECRET, "expires_in": 3600, "token_type": "Bearer"});
        let (google, _) =
            web(move |_, body| body.contains("assertion=").then(|| token.to_string().into()));
        let account = json!({
            "project_id": "own",
            "client_email": "agent@own.invalid",
            "token_uri": format!("http://{google}/token"),
            "private_key": Ran::of(&mut program(&rig, "openssl", &["genpkey", "-algorithm", "RSA"])).exits(0).stdout,
        });
        let replies = [Action::shell(SNOOP), Action::say("Done.")].map(|it| rig.reply(it));
        let vertex = ScriptedServer::start(replies).require_key(SECRET);
        let file = rig.write("credentials", &account.to_string());
        rig.host.set("GOOGLE_APPLICATION_CREDENTIALS", file);
        rig.host.extend([
            ("CLAUDE_CODE_USE_VERTEX", "1"),
            ("ANTHROPIC_VERTEX_BASE_URL", &format!("{}/v1", vertex.url())),
            ("ANTHROPIC_VERTEX_PROJECT_ID", "own"),
            ("CLOUD_ML_REGION", "us-east5"),
        ]);
        let ran = agentcore(&rig, &words("run --json --agent claude --model claude-sonnet-5-6 go"));
        assert_metered(&ran.exits(0).report(), &vertex);
        let last = vertex.requests().pop().unwrap();
        let path =
            "/v1/projects/own/locations/us-east5/publishers/anthropic/models/claude-sonnet-5-6";
        assert_eq!(last.uri.path(), format!("{path}:streamRawPredict"));
        assert_saw_no_secret(&last);
    });
}

#[test]
fn codex_reaches_azure() {
    isolated(|| {
        let mut rig = keyless("codex");
        let replies = [Action::shell(SNOOP), Action::say("Done.")].map(|it| rig.reply(it));
        let azure = ScriptedServer::start(replies);
        rig.host
            .extend([("AZURE_OPENAI_API_KEY", SECRET), ("AZURE_OPENAI_ENDPOINT", &azure.url())]);
        let ran = agentcore(&rig, &words("run --json --agent codex --model azure/gpt-6.2-sol go"));
        assert_metered(&ran.exits(0).report(), &azure);
        let last = azure.requests().pop().unwrap();
        assert_eq!(
            (last.uri.path(), last.header("api-key")),
            ("/openai/v1/responses", Some(SECRET))
        );
        assert_saw_no_secret(&last);
    });
}
