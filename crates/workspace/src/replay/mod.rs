//! Copying a range of commits onto a new base. No branch or bookmark ever moves.

mod checkout;
mod conflict;
mod merge;
mod pick;

use std::fmt::Debug;
use std::path::PathBuf;

use gix::ObjectId;
use gix::bstr::ByteSlice;
use serde::{Deserialize, Serialize, Serializer};

use self::checkout::GitReplay;
use self::pick::Picker;
use crate::error::{Error, Result, listed};
use crate::git::Git;
use crate::{Id, Repo, disk, jj};

/// A replay in one checkout. A conflict is a state that outlives the process, not an error.
pub trait Replay: Debug + Send + Sync {
    /// Copies commits until one conflicts or all are done. The checkout ends on the last copy.
    fn start(&self, request: &ReplayRequest) -> Result<ReplayState>;

    /// The replay that is under way, if there is one. It changes nothing.
    fn status(&self) -> Result<Option<ReplayState>>;

    /// Takes the resolution from the working files, or finishes what a crash interrupted, and goes on.
    ///
    /// A conflict without markers, such as a binary one, is resolved once its file has been changed,
    /// deleted or staged. The files in `accept`, named from the top, are taken as they are, which
    /// is also how a new file joins the resolution.
    fn resume(&self, accept: &[PathBuf]) -> Result<ReplayState>;

    /// Discards the copies and any resolution, and returns the checkout to where it was.
    ///
    /// It overwrites no untracked file. In git, one that is in the way is an error, and nothing changes.
    fn abort(&self) -> Result<()>;
}

/// Asks for the commits in `old_base..head` to be copied onto `onto`.
///
/// The old base is given, not computed: after a parent branch has been squashed, the merge base
/// would bring that branch's commits back.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReplayRequest {
    /// The last commit that is not copied.
    pub old_base: String,
    /// The last commit that is.
    pub head: String,
    /// The parent of the first copy.
    pub onto: String,
}

impl ReplayRequest {
    /// Each argument is a revision.
    pub fn new(
        old_base: impl Into<String>,
        head: impl Into<String>,
        onto: impl Into<String>,
    ) -> Self {
        Self { old_base: old_base.into(), head: head.into(), onto: onto.into() }
    }
}

/// Where a replay stands.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ReplayState {
    /// The request's `old_base`, resolved.
    pub old_base: Id,
    /// The request's `head`, resolved.
    pub head: Id,
    /// The request's `onto`, resolved.
    pub onto: Id,
    /// What it has come to.
    #[serde(flatten)]
    pub progress: Progress,
    /// The commits of the range, oldest first.
    pub commits: Vec<Replayed>,
}

/// What a replay has come to.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "progress", rename_all = "snake_case")]
pub enum Progress {
    /// Every commit is copied.
    Finished {
        /// The last copy, for the caller to publish. With an empty range it is `onto`.
        candidate: Id,
    },
    /// A commit conflicts.
    Conflicted {
        /// The paths, from the top and sorted.
        #[serde(serialize_with = "lossy_paths")]
        conflicts: Vec<PathBuf>,
    },
    /// Its process ended between two steps. Resuming or aborting takes it from there.
    Interrupted,
}

/// A commit and its copy.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Replayed {
    /// The commit of the range.
    pub original: Id,
    /// Its copy, once there is one.
    pub copy: Option<Id>,
}

impl ReplayState {
    /// The last copy, if the replay is finished.
    pub fn candidate(&self) -> Option<Id> {
        if let Progress::Finished { candidate } = self.progress { Some(candidate) } else { None }
    }

    /// The paths that conflict.
    pub fn conflicts(&self) -> &[PathBuf] {
        if let Progress::Conflicted { conflicts } = &self.progress { conflicts } else { &[] }
    }
}

fn lossy_paths<S: Serializer>(paths: &[PathBuf], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(paths.iter().map(|path| path.to_string_lossy()))
}

/// Why a replay cannot start or go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReplayError {
    /// The old base is not in the head's history.
    #[error("the old base {} is not an ancestor of {}", .0.short(), .1.short())]
    NotAnAncestor(Id, Id),
    /// The range has a merge commit.
    #[error("the range has the merge commit {}", .0.short())]
    Merge(Id),
    /// Another replay has not ended.
    #[error("a replay is under way")]
    UnderWay(Box<ReplayState>),
    /// There is nothing to resume or abort.
    #[error("no replay is under way")]
    NoReplay,
    /// The state names the conflicts that remain.
    #[error("still in conflict: {}", listed(.0.conflicts()))]
    Unresolved(Box<ReplayState>),
    /// Tracked files have changes.
    #[error("there are uncommitted changes to {}", listed(.0))]
    Uncommitted(Vec<PathBuf>),
    /// Files that are not tracked would be overwritten.
    #[error("untracked files are in the way: {}", listed(.0))]
    InTheWay(Vec<PathBuf>),
    /// Something else has moved the checkout.
    #[error("the checkout is no longer where the replay left it")]
    Moved,
    /// An abort was cut short.
    #[error("the replay is half aborted")]
    Aborting,
    /// jj's record of the working files is behind the repository.
    #[error("jj's working copy is stale")]
    Stale,
}

impl ReplayError {
    pub(crate) fn remedy(&self) -> Option<&'static str> {
        Some(match self {
            Self::NotAnAncestor(..) => "name the commit that the branch was started from",
            Self::Merge(_) => "replay a range without merges, or squash it first",
            Self::UnderWay(_) => "continue or abort it first",
            Self::Unresolved(_) => {
                "remove the markers; edit, delete or accept a file that has none; then continue"
            }
            Self::Uncommitted(_) => "commit them, or replay in a workspace of its own",
            Self::InTheWay(_) => "move them away and try again",
            Self::Moved => "go back to the last copy and continue, or abort",
            Self::Aborting => "abort again",
            Self::Stale => "run `jj workspace update-stale`",
            Self::NoReplay => return None,
        })
    }
}

/// A request, resolved and checked.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Range {
    pub old_base: Id,
    pub head: Id,
    pub onto: Id,
    /// Oldest first.
    pub commits: Vec<Id>,
}

impl Range {
    pub(crate) fn resolve(git: &Git, request: &ReplayRequest) -> Result<Self> {
        let (old_base, head) = (git.resolve(&request.old_base)?, git.resolve(&request.head)?);
        let onto = Id(git.resolve(&request.onto)?);
        let (mut commits, mut next, mut buffer) = (Vec::new(), head, Vec::new());
        while next != old_base {
            commits.push(Id(next));
            let parents: Vec<_> = git.read_commit(&next, &mut buffer)?.parents().collect();
            next = match parents[..] {
                [parent] if git.has_object(parent) => parent,
                [_] => return Err(Error::TooShallow),
                [_, _, ..] if git.common_ancestor(old_base, head)? == Some(old_base) => {
                    return Err(ReplayError::Merge(Id(next)).into());
                }
                _ => return Err(ReplayError::NotAnAncestor(Id(old_base), Id(head)).into()),
            };
        }
        commits.reverse();
        Ok(Self { old_base: Id(old_base), head: Id(head), onto, commits })
    }

    /// The parent of the next copy.
    pub(crate) fn tip(&self, copies: &[Id]) -> ObjectId {
        copies.last().unwrap_or(&self.onto).0
    }

    pub(crate) fn state(&self, copies: &[Id], progress: Progress) -> ReplayState {
        let pair = |(at, original): (usize, &Id)| Replayed {
            original: *original,
            copy: copies.get(at).copied(),
        };
        let commits = self.commits.iter().enumerate().map(pair).collect();
        ReplayState { old_base: self.old_base, head: self.head, onto: self.onto, progress, commits }
    }

    /// The state at `conflicts`, which is the end if there are none.
    pub(crate) fn outcome<P: AsRef<[u8]>>(
        &self,
        copies: &[Id],
        conflicts: impl Iterator<Item = P>,
    ) -> ReplayState {
        let conflicts: Vec<_> =
            conflicts.map(|path| disk::path(path.as_ref()).to_owned()).collect();
        let finished = Progress::Finished { candidate: Id(self.tip(copies)) };
        self.state(
            copies,
            if conflicts.is_empty() { finished } else { Progress::Conflicted { conflicts } },
        )
    }
}

/// The length of a conflict's markers, unless an attribute gives another.
const MARKER_LENGTH: usize = 7;

/// The length and label of each line that could open or close a conflict.
fn markers(content: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    content.lines().filter_map(|line| {
        let sign = line.first().filter(|sign| b"<>".contains(sign))?;
        let length = line.iter().take_while(|byte| *byte == sign).count();
        Some((length, line[length..].strip_prefix(b" ")?))
    })
}

/// Whether a line opens or closes a conflict, with markers of the usual length or longer.
pub(crate) fn has_markers(content: &[u8]) -> bool {
    markers(content).any(|(length, _)| length >= MARKER_LENGTH)
}

impl Repo {
    /// Replays in this checkout, as git or as jj would.
    pub fn replay(&self) -> Result<Box<dyn Replay>> {
        if self.layout.is_bare() {
            return Err(Error::NotARepository(self.layout.root.clone()));
        }
        if self.is_jj() { jj::replay(self) } else { Ok(Box::new(GitReplay(self.clone()))) }
    }

    /// Replays as git would, with no checkout and no stored state. It also works in a bare repository.
    ///
    /// At a conflict it reports the paths and writes nothing. The candidate has no reference, so
    /// publish it before the next garbage collection.
    pub fn replay_commits(&self, request: &ReplayRequest) -> Result<ReplayState> {
        let git = self.open()?.buffered();
        let (range, mut copies) = (Range::resolve(&git, request)?, Vec::new());
        let stop = Picker::new(&git).run(&range, &mut copies)?;
        if stop.conflicts.is_empty() {
            git.flush()?;
        } else {
            copies.clear();
        }
        Ok(range.outcome(&copies, stop.conflicts.iter().map(|conflict| conflict.path.as_bytes())))
    }
}
