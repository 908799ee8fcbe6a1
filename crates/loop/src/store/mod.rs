//! Where sessions are kept.

#[cfg(feature = "sqlite")]
mod sqlite;

use std::sync::Arc;

use async_trait::async_trait;

#[cfg(feature = "sqlite")]
pub use self::sqlite::{Page, SessionSummary, SqliteStore};
use crate::{BoxError, Snapshot};

/// Durable storage for sessions. Implement it under `#[async_trait]`.
#[async_trait]
pub trait Store: Send + Sync {
    /// Makes the caller the one owner of session `id`, and reads the session, in one atomic step.
    async fn claim(&self, id: &str, if_missing: IfMissing) -> Result<Claim, StoreError>;

    /// Replaces the stored session atomically, or fails with [`StoreError::Superseded`] if `owner`
    /// is not from the latest claim.
    ///
    /// The first `unchanged` messages are the ones that are stored already, so only the others and
    /// the small remainder of the snapshot need to be written. One owner's saves never overlap.
    async fn save(
        &self,
        id: &str,
        owner: u64,
        snapshot: &Snapshot,
        unchanged: usize,
    ) -> Result<(), StoreError>;
}

#[async_trait]
impl<S: Store + ?Sized> Store for Arc<S> {
    async fn claim(&self, id: &str, if_missing: IfMissing) -> Result<Claim, StoreError> {
        (**self).claim(id, if_missing).await
    }

    async fn save(
        &self,
        id: &str,
        owner: u64,
        snapshot: &Snapshot,
        unchanged: usize,
    ) -> Result<(), StoreError> {
        (**self).save(id, owner, snapshot, unchanged).await
    }
}

/// What opening a session does when the store has none of that id.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IfMissing {
    /// Start an empty one.
    Create,
    /// Fail with [`StoreError::NotFound`].
    Fail,
}

/// A session, and the right to save it.
#[derive(Debug, Clone, PartialEq)]
pub struct Claim {
    /// Differs from that of every earlier claim to this session.
    pub owner: u64,
    /// The session as it was last saved.
    pub snapshot: Snapshot,
}

/// Why a store failed.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// The session's id is empty.
    #[error("a stored session needs an id")]
    EmptyId,
    /// No session has this id.
    #[error("there is no session {0:?}")]
    NotFound(String),
    /// The claim on this session is no longer valid.
    #[error("the session {0:?} has since been opened elsewhere or deleted")]
    Superseded(String),
    /// The store is in another format.
    #[error("the store has format version {found}, and this program reads version {supported}")]
    Version {
        /// The store's version.
        found: i64,
        /// The version that this program reads.
        supported: i64,
    },
    /// The storage underneath failed.
    #[error("the session store failed: {0}")]
    Backend(Arc<dyn std::error::Error + Send + Sync>),
}

impl StoreError {
    /// A failure of the storage underneath.
    pub fn backend(cause: impl Into<BoxError>) -> Self {
        Self::Backend(cause.into().into())
    }

    /// What to do about it.
    pub fn remedy(&self) -> Option<String> {
        let advice = match self {
            Self::Superseded(_) => "open the session again to take it over",
            Self::Version { .. } => "use the release that wrote the store, or another file",
            _ => return None,
        };
        Some(advice.to_owned())
    }
}
