//! Signed commits from trees that have been reviewed, so that no session ever holds the key.

use std::path::PathBuf;

use gix::ObjectId;
use gix::objs::Kind;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, chain};
use crate::git::{Git, NewCommit};
use crate::lock::Lock;
use crate::{Id, Repo, disk, step};

/// Signs with the repository's `user.signingKey`, `gpg.format` and signing program.
///
/// No working file and no branch is touched. Each commit is kept alive by the reference
/// `refs/agentcore/sign/OPERATION/NUMBER` until the operation is forgotten.
#[derive(Debug, Clone)]
pub struct Signer(Repo);

/// A commit to be made and signed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToSign {
    /// A revision of its tree, or of a commit that has that tree.
    pub tree: String,
    /// Revisions of its parents. With none, and without `follows_previous`, it is a root commit.
    #[serde(default)]
    pub parents: Vec<String>,
    /// Its message, which is stored byte for byte.
    pub message: String,
    /// Whether the commit before it in the request is its first parent.
    #[serde(default)]
    pub follows_previous: bool,
}

impl ToSign {
    /// A root commit.
    pub fn new(tree: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            tree: tree.into(),
            parents: Vec::new(),
            message: message.into(),
            follows_previous: false,
        }
    }

    /// Adds a parent.
    pub fn parent(mut self, revision: impl Into<String>) -> Self {
        self.parents.push(revision.into());
        self
    }

    /// Makes the commit before it in the request its first parent.
    pub fn follows_previous(mut self) -> Self {
        self.follows_previous = true;
        self
    }
}

/// Where a signing operation stands.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Signing {
    /// The request, with an id in the place of each revision.
    pub request: Vec<ToSign>,
    /// The commits that have been signed so far.
    pub commits: Vec<Id>,
}

impl Signing {
    /// The last commit, once all are signed.
    pub fn head(&self) -> Option<Id> {
        self.commits.last().copied().filter(|_| self.commits.len() == self.request.len())
    }
}

/// Why signing stopped. [`Signer::status`] says how far it got.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SignError {
    /// Git's configuration names no author or committer.
    #[error("git's configuration has no name and e-mail address for the commits")]
    NoIdentity,
    /// The signing program failed, or gave no signature.
    #[error("commit {} was not signed: {cause}", .progress.commits.len() + 1)]
    Unsigned {
        /// What went wrong.
        cause: String,
        /// The commits that were signed before it.
        progress: Box<Signing>,
    },
    /// The operation was begun with other trees, parents or messages. A named parent may have moved.
    #[error("the signing operation {0:?} was begun with another request")]
    Mismatch(String),
    /// One of the operation's references holds a commit other than the one asked for.
    #[error("{0} holds a commit that is not the signed one that was asked for")]
    Foreign(String),
    /// No operation has this name.
    #[error("there is no signing operation {0:?}")]
    NoSigning(String),
}

impl SignError {
    pub(crate) fn remedy(&self) -> Option<&'static str> {
        Some(match self {
            Self::NoIdentity => "set `user.name` and `user.email` with `git config`",
            Self::Unsigned { .. } => {
                "check `user.signingKey` and `gpg.format`, then sign again to finish"
            }
            Self::Mismatch(_) | Self::Foreign(_) => {
                "forget the operation, or give this one another name"
            }
            Self::NoSigning(_) => return None,
        })
    }
}

impl Repo {
    /// Makes signed commits in this repository's git store.
    pub fn signer(&self) -> Signer {
        Signer(self.clone())
    }
}

impl Signer {
    /// Makes the commits. The same request under the same name signs only what is missing, and gives the same ids.
    ///
    /// `operation` takes up to 128 letters, digits, `-` and `_`, and starts with a letter or digit.
    pub fn sign(&self, operation: &str, request: &[ToSign]) -> Result<Signing> {
        let path = self.record_path(operation)?;
        let git = self.0.open()?;
        let request = resolve(&git, request)?;
        let (author, committer) =
            (git.configured_identity("author"), git.configured_identity("committer"));
        let (author, committer) = author.zip(committer).ok_or(SignError::NoIdentity)?;
        let _turn = self.turn(operation)?;
        match disk::load::<Signing>(&path)? {
            Some(earlier) if earlier.request != request => {
                return Err(SignError::Mismatch(operation.into()).into());
            }
            Some(_) => {}
            None => disk::save(&path, &Signing { request: request.clone(), commits: Vec::new() })?,
        }
        step("signing recorded");
        // The references are what counts: a crash may have come before the record's update, or during a `forget`.
        let mut signing = Signing { request: request.clone(), commits: Vec::new() };
        for (number, wanted) in request.iter().enumerate() {
            let previous =
                signing.commits.last().filter(|_| wanted.follows_previous).map(|id| Ok(id.0));
            let parents = previous
                .into_iter()
                .chain(wanted.parents.iter().map(|id| id.parse().map(|id: Id| id.0)));
            let (tree, parents) = (wanted.tree.parse::<Id>()?.0, parents.collect::<Result<_>>()?);
            let (author, committer) = (author.clone(), committer.clone());
            let commit = NewCommit { tree, parents, message: &wanted.message, author, committer }
                .into_object()?;
            let name = reference(operation, number);
            let id = match git.read_ref(&name)? {
                Some(id) if is_signed_form(&git, id, &commit) => id,
                Some(_) => return Err(SignError::Foreign(name).into()),
                None => {
                    let unsigned =
                        |cause| SignError::Unsigned { cause, progress: Box::new(signing.clone()) };
                    let id = sign_commit(&git, commit).map_err(unsigned)?;
                    step("commit signed");
                    git.swap_ref(&name, None, Some(id))?;
                    step("signed commit referenced");
                    id
                }
            };
            signing.commits.push(Id(id));
            disk::save(&path, &signing)?;
            step("signed commit recorded");
        }
        Ok(signing)
    }

    /// What is recorded of an operation. It changes nothing.
    pub fn status(&self, operation: &str) -> Result<Signing> {
        disk::load(&self.record_path(operation)?)?
            .ok_or_else(|| SignError::NoSigning(operation.into()).into())
    }

    /// Deletes an operation's references and record. Commits that no branch has are left to garbage collection.
    pub fn forget(&self, operation: &str) -> Result<()> {
        self.status(operation)?;
        let (_turn, git) = (self.turn(operation)?, self.0.open()?);
        for name in (0..self.status(operation)?.request.len())
            .rev()
            .map(|number| reference(operation, number))
        {
            git.swap_ref(&name, git.read_ref(&name)?, None)?;
            step("signed commit forgotten");
        }
        disk::remove(&self.record_path(operation)?)
    }

    fn dir(&self) -> PathBuf {
        self.0.layout.common_dir.join("agentcore-sign")
    }

    fn turn(&self, operation: &str) -> Result<Lock> {
        disk::private_dir(&self.dir())?;
        Lock::wait(&self.dir().join(format!("{operation}.turn")))
    }

    fn record_path(&self, operation: &str) -> Result<PathBuf> {
        let fits = operation.len() <= 128
            && operation.starts_with(|c: char| c.is_ascii_alphanumeric())
            && operation.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        let rule =
            "it takes up to 128 letters, digits, `-` and `_`, and starts with a letter or digit";
        let invalid =
            || Error::Invalid { what: "operation name", value: operation.to_owned(), rule };
        fits.then(|| self.dir().join(format!("{operation}.json"))).ok_or_else(invalid)
    }
}

fn reference(operation: &str, number: usize) -> String {
    format!("refs/agentcore/sign/{operation}/{number}")
}

fn resolve(git: &Git, request: &[ToSign]) -> Result<Vec<ToSign>> {
    if request.first().is_none_or(|first| first.follows_previous) {
        let rule = "it needs a first commit, which cannot follow a previous one";
        return Err(Error::Invalid {
            what: "signing request",
            value: format!("{} commits", request.len()),
            rule,
        });
    }
    let resolved = |wanted: &ToSign| {
        let tree = git.resolve(&wanted.tree).or_else(|_| git.peel(&wanted.tree, Kind::Tree))?;
        let parents = wanted.parents.iter().map(|parent| Ok(git.resolve(parent)?.to_string()));
        Ok(ToSign {
            tree: git.tree_of(tree)?.to_string(),
            parents: parents.collect::<Result<_>>()?,
            ..wanted.clone()
        })
    };
    request.iter().map(resolved).collect()
}

/// Signs, stores and reads back a commit. The error is the cause.
fn sign_commit(git: &Git, commit: gix::objs::Commit) -> Result<ObjectId, String> {
    let options = git.commit_signing_options().map_err(|error| chain(&error))?;
    let signed = commit.clone().sign(options).map_err(|error| chain(&error))?;
    if !signed.extra_headers.iter().any(|(_, value)| is_signature(value)) {
        return Err("the signing program gave no signature".into());
    }
    let id = git.store_object(&signed).map_err(|error| error.to_string())?;
    if is_signed_form(git, id, &commit) {
        Ok(id)
    } else {
        Err("it did not read back as it was written".into())
    }
}

/// Whether `id` has the tree, parents and message of `wanted`, and a signature. The signature is not verified.
fn is_signed_form(git: &Git, id: ObjectId, wanted: &gix::objs::Commit) -> bool {
    git.read_commit(&id, &mut Vec::new()).is_ok_and(|found| {
        let mut signatures =
            found.extra_headers.iter().filter(|(name, _)| name.starts_with(b"gpgsig"));
        found.tree() == wanted.tree
            && found.parents().eq(wanted.parents.iter().copied())
            && found.message == wanted.message
            && signatures.any(|(_, value)| is_signature(value))
    })
}

fn is_signature(text: &[u8]) -> bool {
    text.starts_with(b"-----BEGIN ")
}
