//! `HEAD`, branches and our own references. Every change is a compare-and-swap.

use gix::ObjectId;
use gix::bstr::ByteSlice;
use gix::refs::transaction::{Change, LogChange, PreviousValue, RefEdit, RefLog};
use gix::refs::{FullName, Target};
use serde::{Deserialize, Serialize};

use super::Git;
use crate::error::{During, Error, Result};
use crate::lock::Lock;
use crate::{Id, disk, jj};

/// What `HEAD` holds.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Head {
    /// The full name of a branch, which may have no commit yet.
    Branch(String),
    Detached(Id),
}

/// The full name of a branch.
pub(crate) fn branch_ref(branch: &str) -> Result<String> {
    let name = format!("refs/heads/{branch}");
    if branch.starts_with('-') || branch == "HEAD" || FullName::try_from(name.as_str()).is_err() {
        let rule = "it must pass `git check-ref-format --branch`";
        return Err(Error::Invalid { what: "branch name", value: branch.to_owned(), rule });
    }
    Ok(name)
}

impl Git {
    /// The commit that git's `HEAD` names, if there is one yet.
    pub(crate) fn head_commit_id(&self) -> Result<Option<ObjectId>> {
        let mut head = self.head().during("read HEAD")?;
        Ok(head.try_peel_to_id().during("read HEAD")?.map(gix::Id::detach))
    }

    pub(crate) fn read_head(&self) -> Result<Head> {
        Ok(match self.find_reference("HEAD").during("read HEAD")?.inner.target {
            Target::Symbolic(branch) => Head::Branch(branch.to_string()),
            Target::Object(commit) => Head::Detached(Id(commit)),
        })
    }

    /// Points `HEAD` itself elsewhere. No branch moves.
    pub(crate) fn write_head(&self, head: &Head) -> Result<()> {
        let target = match head {
            Head::Branch(name) => {
                Target::Symbolic(name.as_str().try_into().during("name a branch")?)
            }
            Head::Detached(commit) => Target::Object(commit.0),
        };
        self.edit("HEAD", Some(target), PreviousValue::Any)
    }

    /// What the reference of this full name points at.
    pub(crate) fn read_ref(&self, name: &str) -> Result<Option<ObjectId>> {
        let found = self.try_find_reference(name).during("read a reference")?;
        found
            .map(|mut found| {
                found.follow_to_object().map(gix::Id::detach).during("read a reference")
            })
            .transpose()
    }

    /// Moves, creates or deletes the reference of this full name, if it is still at `old`.
    pub(crate) fn swap_ref(
        &self,
        name: &str,
        old: Option<ObjectId>,
        new: Option<ObjectId>,
    ) -> Result<()> {
        // Deleting a reference removes its empty directories, under any that is being created beside it.
        let _turn = Lock::directory(&self.layout.common_dir)?;
        if self.read_ref(name)? != old {
            return Err(Error::BranchMoved(name.trim_start_matches("refs/heads/").to_owned()));
        }
        if old == new {
            return Ok(());
        }
        if old.is_none() {
            self.check_free(name)?;
        }
        let expected = old.map_or(PreviousValue::MustNotExist, |old| {
            PreviousValue::MustExistAndMatch(old.into())
        });
        self.edit(name, new.map(Target::Object), expected)
    }

    /// Git cannot have both `a` and `a/b`, and gix does not notice the clash with a packed reference.
    fn check_free(&self, name: &str) -> Result<()> {
        let references = self.references().during("list references")?;
        let mut below =
            references.prefixed(format!("{name}/").as_str()).during("list references")?;
        let mut above = name.match_indices('/').skip(2).map(|(end, _)| &name[..end]);
        if below.next().is_some() || above.any(|name| matches!(self.read_ref(name), Ok(Some(_)))) {
            let rule = "another reference's name is a directory of it, or the reverse";
            return Err(Error::Invalid {
                what: "name for a new reference",
                value: name.to_owned(),
                rule,
            });
        }
        Ok(())
    }

    /// Where a branch, or in a jj repository a bookmark, is.
    pub(crate) fn read_branch(&self, branch: &str) -> Result<Option<ObjectId>> {
        let name = branch_ref(branch)?;
        if self.layout.uses_jj() { jj::read_bookmark(self, branch) } else { self.read_ref(&name) }
    }

    /// As [`Git::swap_ref`], for a branch or bookmark that no checkout has as its current branch.
    pub(crate) fn swap_branch(
        &self,
        branch: &str,
        old: Option<ObjectId>,
        new: Option<ObjectId>,
    ) -> Result<()> {
        let name = branch_ref(branch)?;
        if self.layout.uses_jj() {
            return jj::swap_bookmark(self, branch, old, new);
        }
        self.check_not_checked_out(branch)?;
        self.swap_ref(&name, old, new)
    }

    pub(crate) fn check_not_checked_out(&self, branch: &str) -> Result<()> {
        let common = &self.layout.common_dir;
        let linked = std::fs::read_dir(common.join("worktrees"))
            .into_iter()
            .flatten()
            .flatten()
            .map(|dir| dir.path());
        let wanted = format!("ref: {}", branch_ref(branch)?);
        for git_dir in linked.chain((!self.flag("core.bare", false)).then(|| common.clone())) {
            if disk::read_regular(&git_dir.join("HEAD"))?
                .is_some_and(|head| head.trim() == wanted.as_bytes())
            {
                return Err(Error::BranchCheckedOut(branch.to_owned()));
            }
        }
        Ok(())
    }

    fn edit(&self, name: &str, new: Option<Target>, expected: PreviousValue) -> Result<()> {
        let log = LogChange { message: "agentcore".into(), ..LogChange::default() };
        let change = match new {
            Some(new) => Change::Update { log, expected, new },
            None => Change::Delete { expected, log: RefLog::AndReference },
        };
        let edit =
            RefEdit { change, name: name.try_into().during("name a reference")?, deref: false };
        let (committer, mut time) = (self.identity().now(), Default::default());
        self.edit_references_as([edit], Some(committer.to_ref(&mut time)))
            .map(drop)
            .during("update a reference")
    }
}
