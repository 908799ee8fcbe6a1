//! The files that a user names: as people save them, and past their limits.

use agentcore_testkit::{FakeAgent, Rig};
use harness::isolated;

use crate::command::{agentcore, commit_project};

const DIFF: &str = "--- a/a\n+++ b/a\n@@ -1 +1 @@\n-1\n+2\n";

/// Each command that reads a text file, which is `FILE`, and a clean one for it.
const READERS: [(&str, &str); 9] = [
    ("run go --config FILE", "[profiles.DEFAULT]\neffort = 'High'\n"),
    ("run go --schema FILE", "{\n\"type\": \"object\"}\n"),
    ("run go --mcp FILE", "{\n\"mcpServers\": {}}\n"),
    ("run go --system-prompt FILE", "Be brief.\n"),
    ("batch FILE", "{\"id\": \"a\", \"prompt\": \"go\"}\n\n{\"id\": \"b\", \"prompt\": \"go\"}\n"),
    ("mcp-filter --policy FILE --server s -- cat", "{\n\"s\": [\"echo\"]}\n"),
    ("review --diff diff --context FILE", "Counts on.\n"),
    ("review --diff diff --settings FILE", "min_size = 'XS'\npins = { a = 'High', b = 'OFF' }\n"),
    ("review --diff diff --notes FILE", "<!-- rules -->\n- [*] [*] [a] drop\n<!-- end rules -->\n"),
];

fn rig() -> Rig {
    let answer = r#"{"summary": "s", "size": "xs", "findings": []}"#;
    let rig = Rig::with_fake(FakeAgent::new().answers(answer));
    rig.write("diff", DIFF);
    commit_project(&rig);
    rig
}

fn run(rig: &Rig, command: &str, file: &str) -> crate::command::Ran {
    let words = command.split(' ').map(|word| if word == "FILE" { file } else { word });
    agentcore(rig, &words.collect::<Vec<_>>())
}

#[track_caller]
fn assert_refused(rig: &Rig, command: &str, file: &str, cause: &str) {
    let ran = run(rig, command, file).exits(2);
    assert!(ran.stderr.contains(cause), "{command}: {}", ran.stderr);
}

#[test]
fn a_file_from_windows_is_read_and_one_in_utf_16_is_named() {
    isolated(|| {
        let rig = rig();
        for (command, clean) in READERS {
            let saved = format!("\u{feff}\n{clean}\n").replace('\n', "\r\n");
            rig.write("../saved", &saved);
            run(&rig, command, "../saved").exits(0);
            let wide: Vec<_> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
            std::fs::write(rig.root().join("saved"), wide).unwrap();
            assert_refused(&rig, command, "../saved", "it is not UTF-8 text");
        }
    });
}

#[test]
fn an_endless_file_is_refused() {
    isolated(|| {
        let rig = rig();
        let commands = READERS.into_iter().map(|(command, _)| command);
        for command in commands.chain(["worker --config FILE"]) {
            assert_refused(&rig, command, "/dev/zero", "larger than 32 MiB");
        }
        assert_refused(&rig, "review --diff FILE", "/dev/zero", "larger than 256 MiB");
    });
}

#[test]
fn what_is_nested_too_deeply_or_too_long_for_the_agent_is_refused() {
    isolated(|| {
        let rig = rig();
        let schema = "run go --schema FILE";
        for (command, text, cause) in [
            (schema, "[".repeat(128), "recursion limit exceeded"),
            ("run go --config FILE", format!("a = {}", "[".repeat(81)), "max recursion depth"),
            (schema, format!("{{\"title\": \"{}\"}}", "x".repeat(121 << 10)), "over 120 KiB"),
        ] {
            rig.write("../file", &text);
            assert_refused(&rig, command, "../file", cause);
        }
    });
}

#[tokio::test]
async fn a_prompt_past_the_limit_is_refused_by_the_library_too() {
    let (rig, long) = (Rig::with_fake(FakeAgent::new()), "x".repeat((32 << 20) + 1));
    for request in [rig.request(&long), rig.request("go").system_prompt(&long)] {
        let error = rig.runner().check(request).await.map(drop).unwrap_err();
        assert_eq!(error.to_string(), "a prompt is larger than 32 MiB");
    }
}
