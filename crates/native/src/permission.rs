//! Asking the client before a call that may change something.

use agentcore_acp::{self as acp, PermissionRequest, ToolKind, Turn};
use agentcore_loop::{BoxError, Decision, Interceptor, Scope, ToolUse, async_trait};
use tokio::sync::{mpsc, oneshot};

/// An MCP tool is asked about even if it says that it only reads, since that is its own claim.
const READ_ONLY: [&str; 4] = ["read_file", "list_directory", "search_files", "skill"];

pub(crate) type Questions = mpsc::Receiver<Question>;

/// The interceptor, and the end at which the prompt that is running takes its questions.
pub(crate) fn channel() -> (Asker, Questions) {
    let (sender, questions) = mpsc::channel(1);
    (Asker(sender), questions)
}

#[derive(Debug)]
pub(crate) struct Question {
    request: PermissionRequest,
    reply: oneshot::Sender<acp::Decision>,
}

impl Question {
    pub(crate) async fn put_to(self, turn: &Turn) {
        // If nobody waits, the run that asked was cancelled, and the call will not run.
        if !self.reply.is_closed() {
            let _ = self.reply.send(turn.ask(&self.request).await);
        }
    }
}

/// It waits within the run, rather than pausing it, so that steering still finds a run to join.
pub(crate) struct Asker(mpsc::Sender<Question>);

#[async_trait]
impl Interceptor for Asker {
    async fn before_tool(&self, _: &Scope, call: &ToolUse) -> Result<Decision, BoxError> {
        if READ_ONLY.contains(&call.name.as_str()) {
            return Ok(Decision::Allow);
        }
        let mut request = PermissionRequest::new(&call.id, &call.name, (*call.arguments).clone());
        request.kind = match call.name.as_str() {
            "edit_file" | "write_file" => ToolKind::Edit,
            "shell" => ToolKind::Execute,
            _ => ToolKind::Other,
        };
        let (reply, decision) = oneshot::channel();
        self.0.send(Question { request, reply }).await?;
        Ok(match decision.await? {
            acp::Decision::Allow => Decision::Allow,
            _ => Decision::Block("the user did not allow it".to_owned()),
        })
    }
}
