//! All that a review needs from an agent.

use std::path::PathBuf;
use std::sync::Arc;

use agentcore_types::Usd;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

/// Runs one read-only turn.
///
/// The directory and the prompt hold text by the change's author. An implementation lets the model
/// read and search that directory and do nothing else, and loads no instructions, hooks or settings
/// from it. Several turns run at once.
#[async_trait]
pub trait Agent: Send + Sync {
    /// Runs the turn to its end. A failure is a reply too, so that its cost is counted.
    async fn run(&self, turn: Turn) -> Reply;

    /// Whether it can continue this session.
    fn can_resume(&self, _session: &Session) -> bool {
        true
    }
}

#[async_trait]
impl<A: Agent + ?Sized> Agent for Arc<A> {
    async fn run(&self, turn: Turn) -> Reply {
        (**self).run(turn).await
    }

    fn can_resume(&self, session: &Session) -> bool {
        (**self).can_resume(session)
    }
}

/// One prompt for an [`Agent`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Turn {
    /// `brief`, `verify`, or the name of an angle.
    pub name: String,
    /// The whole prompt.
    pub prompt: String,
    /// The absolute path of the directory to read. It is the same for every turn of a review.
    pub dir: PathBuf,
    /// The session to continue.
    pub resume: Option<Session>,
    /// This turn's share of the review's cap, for all its attempts together.
    pub max_cost: Option<Usd>,
    /// When this fires, stop and reply with what was spent.
    pub cancel: CancellationToken,
}

/// Who really answered.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Session {
    /// The agent's name.
    pub agent: String,
    /// The model, if known.
    pub model: Option<String>,
    /// What resumes the session, if anything can.
    pub id: Option<String>,
}

/// How a [`Turn`] ended.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reply {
    /// The final text, or why the turn did not complete.
    pub text: Result<String, String>,
    /// Who answered.
    pub session: Session,
    /// How many model requests it took.
    pub turns: u32,
    /// What this turn alone cost. `None` is unknown, and uses up the turn's share of a cap.
    pub cost: Option<Usd>,
}

impl Reply {
    /// A completed turn of unknown cost.
    pub fn answered(agent: &str, text: impl Into<String>) -> Self {
        let session = Session { agent: agent.to_owned(), ..Session::default() };
        Self { text: Ok(text.into()), session, turns: 1, cost: None }
    }

    /// A failed turn of unknown cost.
    pub fn failed(agent: &str, why: impl Into<String>) -> Self {
        Self { text: Err(why.into()), ..Self::answered(agent, "") }
    }
}
