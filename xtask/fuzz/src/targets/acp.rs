//! An ACP client's lines, through our server.

use agentcore_acp::{
    Agent, AgentInfo, Answer, Content, RpcError, Server, SessionInfo, Setup, StopReason, Turn,
};
use agentcore_types::Event;
use tokio::io::AsyncReadExt;

use crate::support::{block_on, in_pieces, json_lines, piece_size};

struct Parrot;

impl Agent for Parrot {
    type Session = ();

    fn info(&self) -> AgentInfo {
        AgentInfo::new("parrot", "1.0.0")
    }

    async fn new_session(&self, _: Setup) -> Result<(SessionInfo, ()), RpcError> {
        Ok((SessionInfo::new("only"), ()))
    }

    async fn prompt(&self, (): &(), prompt: Vec<Content>, turn: Turn) -> Result<Answer, RpcError> {
        turn.send(&Event::Text { text: Content::join_text(&prompt) }).await;
        Ok(Answer::new(StopReason::EndTurn))
    }
}

/// The server ends with its input, writes only JSON-RPC, and answers no line twice.
pub(super) fn server(input: &[u8]) {
    let mut output = Vec::new();
    block_on(async {
        let (writer, mut reader) = tokio::io::duplex(4096);
        let server = Server::new(Parrot).max_line_bytes(1024);
        let serving = server.serve(in_pieces(input, piece_size(input)), writer);
        tokio::try_join!(serving, reader.read_to_end(&mut output)).expect("no stream fails");
    });
    let messages = json_lines(&output);
    assert!(messages.iter().all(|message| message.is_null() || message["jsonrpc"] == "2.0"));
    let answers = messages.iter().filter(|message| message.get("method").is_none());
    assert!(answers.count() <= input.split(|byte| *byte == b'\n').count());
}
