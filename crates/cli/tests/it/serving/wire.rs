//! A client that writes ACP by hand, so that it can also write it wrongly.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;

use serde_json::{Value, json};

pub(super) struct Wire {
    pub(super) stream: BufReader<UnixStream>,
    /// The session updates so far.
    pub(super) updates: Vec<Value>,
    last_id: u64,
}

impl Wire {
    /// Connects, and says nothing yet.
    pub(super) fn silent(socket: &Path) -> Self {
        Self {
            stream: BufReader::new(UnixStream::connect(socket).expect("it listens")),
            updates: Vec::new(),
            last_id: 0,
        }
    }

    pub(super) fn connect(socket: &Path) -> Self {
        let mut wire = Self::silent(socket);
        assert_eq!(
            wire.call("initialize", json!({"protocolVersion": 1}))["result"]["protocolVersion"],
            1
        );
        wire
    }

    pub(super) fn write(&mut self, line: impl ToString) {
        self.stream.get_mut().write_all((line.to_string() + "\n").as_bytes()).expect("it reads");
    }

    pub(super) fn send(&mut self, method: &str, params: Value) {
        self.last_id += 1;
        self.write(
            json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}),
        );
    }

    /// The next message that is not an update.
    pub(super) fn next(&mut self) -> Value {
        loop {
            let mut line = String::new();
            self.stream.read_line(&mut line).expect("it writes");
            let mut message: Value =
                serde_json::from_str(&line).expect("the connection goes on, in JSON");
            if message["method"] != "session/update" {
                return message;
            }
            self.updates.push(message["params"]["update"].take());
        }
    }

    pub(super) fn call(&mut self, method: &str, params: Value) -> Value {
        self.send(method, params);
        self.next()
    }

    pub(super) fn new_session(&mut self, cwd: &Path) -> Value {
        let mut answer = self.call("session/new", json!({"cwd": cwd, "mcpServers": []}));
        assert!(answer["result"].is_object(), "{answer}");
        answer["result"]["sessionId"].take()
    }

    pub(super) fn begin_prompt(&mut self, session: &Value, text: &str) {
        self.send(
            "session/prompt",
            json!({"sessionId": session, "prompt": [{"type": "text", "text": text}]}),
        );
    }

    /// Gives a prompt that must end well.
    pub(super) fn complete(&mut self, session: &Value, text: &str) {
        self.begin_prompt(session, text);
        self.expect_stop("end_turn");
    }

    pub(super) fn expect_stop(&mut self, reason: &str) {
        let answer = self.next();
        assert_eq!(answer["result"]["stopReason"], reason, "{answer}");
    }

    /// Answers a permission request with its option of this kind.
    pub(super) fn choose(&mut self, request: &Value, kind: &str) {
        let options = request["params"]["options"]
            .as_array()
            .unwrap_or_else(|| panic!("no question: {request}"));
        let option = &options.iter().find(|option| option["kind"] == kind).expect("it is offered")
            ["optionId"];
        let outcome = json!({"outcome": {"outcome": "selected", "optionId": option}});
        self.write(json!({"jsonrpc": "2.0", "id": request["id"], "result": outcome}));
    }
}
