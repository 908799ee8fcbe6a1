use std::os::unix::fs::{PermissionsExt, symlink};

use agentcore_model::scripted::Reply;
use agentcore_types::{Ending, Event};
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

use crate::stage::*;

fn edit(path: &str, old: &str, new: &str) -> (&'static str, Value) {
    ("edit_file", json!({ "path": path, "old_text": old, "new_text": new }))
}

fn shell(command: &str) -> (&'static str, Value) {
    ("shell", json!({ "command": command }))
}

#[tokio::test]
async fn the_tools_on_the_wire_are_those_that_were_named() {
    let cases = [
        (json!({}), "read_file list_directory search_files edit_file write_file shell"),
        (json!({ "tools": ["read"] }), "read_file list_directory"),
        (json!({ "tools": ["search", "write_file"] }), "list_directory search_files write_file"),
        (
            json!({ "disallowed_tools": ["edit", "shell", "web"] }),
            "read_file list_directory search_files",
        ),
    ];
    for (settings, expected) in cases {
        let stage = Stage::new(calling([shell("touch ran")]));
        stage.results(settings).await;
        assert_eq!(stage.model.requests()[0].tool_names().join(" "), expected);
        assert_eq!(stage.path("ran").exists(), expected.contains("shell"));
    }
}

#[tokio::test]
async fn it_reads_lists_searches_and_sees_images() {
    let read = |path: &str| ("read_file", json!({ "path": path }));
    let stage = Stage::new(calling([
        read("src/a.rs"),
        ("list_directory", json!({})),
        ("search_files", json!({ "pattern": "fn \\w+" })),
        read("../beside.txt"),
        read("/proc/self/environ"),
        read("fake.png"),
        read("real.JPG"),
    ]));
    stage.write("src/a.rs", "\nfn main() {}\n");
    stage.write("../beside.txt", "outside");
    stage.write("fake.png", "text");
    stage.write("real.JPG", b"\x89PNG....");
    let expected = [
        (false, "2\tfn main"),
        (false, "src"),
        (false, "src/a.rs:2"),
        (false, "outside"),
        (true, "outside what may be read"),
        (true, "does not hold an image"),
        (false, ""),
    ];
    assert_results(&stage.results(json!({})).await, &expected);
    assert!(stage.model.requests()[1].contains("image/png"));
}

#[tokio::test]
async fn edits_are_exact_ordered_and_refused_when_ambiguous() {
    let stage = Stage::new(calling([
        edit("f", "two", "2"),
        edit("f", "2\nthree", "2\n3"),
        edit("f", "one", "1"),
        edit("f", "aa", "b"),
        edit("f", "absent", "x"),
        edit("f", "", "x"),
        edit("missing", "a", "b"),
        edit(".", "a", "b"),
        (
            "edit_file",
            json!({ "path": "f", "old_text": "one", "new_text": "1", "replace_all": true }),
        ),
    ]));
    stage.write("f", "one\ntwo\nthree\none\naaa");
    let expected = [
        (false, "line 2"),
        (false, "line 2"),
        (true, "lines 1, 4"),
        (true, "more than once"),
        (true, "not in the file"),
        (true, "must not be empty"),
        (true, "missing"),
        (true, "not a regular file"),
        (false, "lines 1, 4"),
    ];
    assert_results(&stage.results(json!({})).await, &expected);
    assert_eq!(stage.read("f"), b"1\n2\n3\n1\naaa");
    assert_eq!(std::fs::read_dir(stage.path("")).unwrap().count(), 1);
}

#[tokio::test]
async fn an_edit_keeps_endings_encoding_mode_and_links() {
    let stage = Stage::new(calling([edit("link", "a\nb", "a\nB"), edit("link", "c", "c\nd")]));
    stage.write("file", b"\xef\xbb\xbfa\r\nb\r\n\xe9c\r\n");
    std::fs::set_permissions(stage.path("file"), PermissionsExt::from_mode(0o751)).unwrap();
    symlink("file", stage.path("link")).unwrap();
    stage.results(json!({})).await;
    assert_eq!(stage.read("file"), b"\xef\xbb\xbfa\r\nB\r\n\xe9c\r\nd\r\n");
    assert_eq!(stage.path("file").metadata().unwrap().permissions().mode() & 0o777, 0o751);
    assert!(stage.path("link").is_symlink());
}

#[tokio::test]
async fn commands_report_their_status_within_bounds_and_without_the_token() {
    let stage = Stage::new(calling([
        shell("echo out; echo err >&2; echo out; exit 3"),
        shell("cat"),
        shell("echo \"[$MODEL_TOKEN]\" \"${HOME##*/}\""),
        shell("seq 1 500000"),
        ("shell", json!({ "command": "exec sleep 600", "timeout_seconds": 1 })),
        shell("sleep 600 & echo started"),
    ]));
    let results = stage.results(json!({})).await;
    let expected = [
        (true, "out\nerr\nout\n[exit status: 3]"),
        (false, "[no output]"),
        (false, "[] home"),
        (false, "bytes omitted"),
        (true, "stopped after 1 seconds"),
        (false, "started"),
    ];
    assert_results(&results, &expected);
    let long = results[3].text.trim_end();
    assert!(long.starts_with("1\n2\n") && long.ends_with("500000") && long.len() < 31_000);
}

#[tokio::test]
async fn cancelling_ends_everything_that_a_command_started() {
    let script = "(echo up; exec sleep 600) > alive & wait";
    let stage = Stage::new([Reply::tool("shell", json!({ "command": script }))]);
    assert!(
        std::process::Command::new("mkfifo").arg(stage.path("alive")).status().unwrap().success()
    );
    let mut alive = pipe::OpenOptions::new().open_receiver(stage.path("alive")).unwrap();
    let keep_open = pipe::OpenOptions::new().open_sender(stage.path("alive")).unwrap();
    let mut chat = stage.open(json!({})).await;
    chat.send("go").await;
    alive.read_exact(&mut [0; 3]).await.unwrap();
    drop(keep_open);
    chat.client.cancel(&chat.id).await.unwrap();
    assert_eq!(chat.settle().await.ending, Ending::Cancelled);
    // The pipe ends only when the grandchild that holds it is gone.
    assert_eq!(alive.read(&mut [0]).await.unwrap(), 0);
}

#[tokio::test]
async fn a_background_process_lives_between_calls_and_ends_with_the_session() {
    let server =
        "(exec 9>alive; while read line <ask; do echo noise; echo \"re $line\" >answer; done) &";
    let stage = Stage::new(calling([
        shell(server),
        shell("true"),
        shell("kill -KILL $PPID"),
        shell("echo one >ask; cat answer"),
        shell("echo two >ask; cat answer"),
    ]));
    let fifos = ["alive", "ask", "answer"].map(|name| stage.path(name));
    assert!(std::process::Command::new("mkfifo").args(fifos).status().unwrap().success());
    let mut alive = pipe::OpenOptions::new().open_receiver(stage.path("alive")).unwrap();
    let expected =
        [(false, ""), (false, ""), (true, "signal"), (false, "re one"), (false, "re two")];
    assert_results(&stage.results(json!({})).await, &expected);
    assert_eq!(alive.read(&mut [0]).await.unwrap(), 0);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_call_that_left_nothing_running_is_not_kept() {
    let wait_for_its_end = "while kill -0 $(cat holder) 2>/dev/null; do sleep 0.05; done";
    let stage = Stage::new(calling([shell("echo $PPID > holder"), shell(wait_for_its_end)]));
    assert_results(&stage.results(json!({})).await, &[(false, ""), (false, "")]);
}

#[tokio::test]
async fn when_told_to_ask_it_changes_only_what_the_client_allows() {
    let stage = Stage::new(calling([
        ("list_directory", json!({})),
        shell("touch allowed"),
        shell("touch refused"),
        ("write_file", json!({ "path": "refused", "content": "" })),
    ]));
    let mut chat = stage.open(json!({ "ask_permission": true })).await;
    chat.ask("go").await;
    let expected = [(false, ""), (false, ""), (true, "did not allow"), (true, "did not allow")];
    assert_results(&stage.model.requests()[1].tool_results(), &expected);

    stage.model.push(calling([shell("touch undecided")]));
    chat.send("more").await;
    while !matches!(chat.updates.recv().await.unwrap().event, Event::ToolCall { .. }) {}
    chat.client.cancel(&chat.id).await.unwrap();
    assert_eq!(chat.settle().await.ending, Ending::Cancelled);
    assert_eq!(chat.ask("again").await.text, "done");
    let made = ["allowed", "refused", "undecided"].map(|name| stage.path(name).exists());
    assert_eq!(made, [true, false, false]);
}
