//! What stands in for the jj module when the feature is off: every use is refused.

use gix::ObjectId;

use crate::error::{Result, Unsupported};
use crate::git::Git;

fn refuse<T>() -> Result<T> {
    Err(Unsupported::Jj.into())
}

pub(crate) fn parent(_: &Git) -> Result<Option<ObjectId>> {
    refuse()
}

/// Revisions in git's notation still work.
pub(crate) fn resolve(_: &Git, _: &str) -> Result<Option<ObjectId>> {
    Ok(None)
}

pub(crate) fn is_visible(_: &Git, _: Option<ObjectId>) -> Result<bool> {
    refuse()
}

pub(crate) fn read_bookmark(_: &Git, _: &str) -> Result<Option<ObjectId>> {
    refuse()
}

pub(crate) fn swap_bookmark(
    _: &Git,
    _: &str,
    _: Option<ObjectId>,
    _: Option<ObjectId>,
) -> Result<()> {
    refuse()
}

pub(crate) fn attach(_: &Git, _: Option<ObjectId>) -> Result<()> {
    refuse()
}

pub(crate) fn advance(_: &Git, _: Option<&str>, _: Option<ObjectId>, _: ObjectId) -> Result<()> {
    refuse()
}

pub(crate) fn detach(_: &Git) -> Result<()> {
    refuse()
}

pub(crate) fn replay(_: &crate::Repo) -> Result<Box<dyn crate::Replay>> {
    refuse()
}
