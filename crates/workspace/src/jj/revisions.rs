//! Revsets and bookmarks.

use futures::{StreamExt, TryStreamExt};
use gix::ObjectId;
use jj_lib::backend::CommitId;
use jj_lib::git::GitRefKind;
use jj_lib::op_store::RefTarget;
use jj_lib::ref_name::RefName;
use jj_lib::repo::MutableRepo;
use jj_lib::revset::{
    self, RevsetExpression, RevsetParseContext, RevsetWorkspaceContext, SymbolResolver,
};
use jj_lib::ui_path::RepoPathUiConverter;
use pollster::FutureExt;

use super::{Jj, commit_id, object_id};
use crate::error::{During, Error, Result};
use crate::git::{Git, branch_ref};

/// The one commit of a revset, or `None` if jj makes nothing of the text, which may still be in git's notation.
pub(crate) fn resolve(git: &Git, revision: &str) -> Result<Option<ObjectId>> {
    // Beside a `.git`, a branch may have moved since jj last looked, so git has the first word on all but `@`.
    if git.layout.has_dot_git
        && !revision.contains('@')
        && git.peel(revision, gix::objs::Kind::Commit).is_ok()
    {
        return Ok(None);
    }
    let jj = Jj::read(git)?;
    if !git.layout.has_dot_git
        && let Some(steps) = revision
            .strip_prefix("HEAD")
            .filter(|rest| rest.is_empty() || rest.starts_with(['~', '^']))
    {
        let head = git
            .base()?
            .and_then(|head| git.peel(&format!("{head}{steps}"), gix::objs::Kind::Commit).ok());
        return head.map(Some).ok_or_else(|| unknown(revision));
    }
    match jj.evaluate(revision).as_deref() {
        None => Ok(None),
        Some([only]) => object_id(only).map(Some).ok_or_else(|| unknown(revision)),
        Some(_) => Err(unknown(revision)),
    }
}

fn unknown(revision: &str) -> Error {
    Error::UnknownRevision { revision: revision.to_owned(), shallow: false }
}

/// Whether `jj log` can show the commit.
pub(crate) fn is_visible(git: &Git, commit: Option<ObjectId>) -> Result<bool> {
    let Some(commit) = commit else { return Ok(true) };
    let jj = Jj::read(git)?;
    let visible = RevsetExpression::visible_heads().ancestors();
    let found = RevsetExpression::commit(commit_id(commit))
        .intersection(&visible)
        .evaluate(jj.repo.as_ref());
    Ok(found.is_ok_and(|found| matches!(found.stream().next().block_on(), Some(Ok(_)))))
}

pub(crate) fn read_bookmark(git: &Git, name: &str) -> Result<Option<ObjectId>> {
    Jj::read(git)?.bookmark(git, name)
}

pub(crate) fn swap_bookmark(
    git: &Git,
    name: &str,
    old: Option<ObjectId>,
    new: Option<ObjectId>,
) -> Result<()> {
    let mut jj = Jj::write(git)?;
    let mut transaction = jj.repo.start_transaction();
    jj.move_bookmark(git, transaction.repo_mut(), name, old, new)?;
    if transaction.repo().has_changes() {
        jj.publish(transaction, &format!("move bookmark {name}"))
    } else {
        Ok(())
    }
}

impl Jj {
    /// The first two commits of a revset.
    fn evaluate(&self, revset: &str) -> Option<Vec<CommitId>> {
        let (root, workspace_name) = (&self.layout.root, self.workspace_name().ok()?);
        let path_converter = RepoPathUiConverter::Fs { cwd: root.clone(), base: root.clone() };
        let extensions = Default::default();
        let context = RevsetParseContext {
            aliases_map: &Default::default(),
            local_variables: Default::default(),
            user_email: self.repo.settings().user_email(),
            date_pattern_context: jj_lib::backend::Timestamp::now().to_datetime().ok()?.into(),
            default_ignored_remote: Some(jj_lib::git::REMOTE_NAME_FOR_LOCAL_GIT_REPO),
            fileset_aliases_map: &Default::default(),
            extensions: &extensions,
            workspace: Some(RevsetWorkspaceContext {
                path_converter: &path_converter,
                workspace_name: &workspace_name,
            }),
        };
        let repo = self.repo.as_ref();
        let resolver = SymbolResolver::new(repo, extensions.symbol_resolvers());
        let parsed = revset::parse(&mut Default::default(), revset, &context).ok()?;
        let found = parsed.resolve_user_expression(repo, &resolver).ok()?.evaluate(repo).ok()?;
        found.stream().take(2).try_collect().block_on().ok()
    }

    /// Where a bookmark is, counting a git branch that jj has not imported yet.
    pub(super) fn bookmark(&self, git: &Git, name: &str) -> Result<Option<ObjectId>> {
        let (view, full_name) = (self.repo.view(), branch_ref(name)?);
        let in_git = git.read_ref(&full_name)?;
        if in_git != view.get_git_ref(full_name.as_ref()).as_normal().and_then(object_id) {
            return Ok(in_git);
        }
        let target = view
            .get_local_bookmark(RefName::new(name))
            .as_resolved()
            .ok_or_else(|| unknown(name))?;
        Ok(target.as_ref().and_then(object_id))
    }

    pub(super) fn move_bookmark(
        &self,
        git: &Git,
        repo: &mut MutableRepo,
        name: &str,
        old: Option<ObjectId>,
        new: Option<ObjectId>,
    ) -> Result<()> {
        if self.bookmark(git, name)? != old {
            return Err(Error::BranchMoved(name.to_owned()));
        }
        if old == new {
            return Ok(());
        }
        if new.is_some() {
            repo.add_head(&self.commit(new)?).block_on().during("add a commit to jj")?;
        }
        repo.set_local_bookmark_target(RefName::new(name), RefTarget::resolved(new.map(commit_id)));
        // A store with working files is a git repository that the user also works in, and must show the branch.
        if !git.flag("core.bare", false) {
            git.check_not_checked_out(name)?;
            let full_name = branch_ref(name)?;
            let in_git = RefTarget::resolved(git.read_ref(&full_name)?.map(commit_id));
            repo.set_git_ref_target(full_name.as_ref(), in_git);
            let is_ours = |kind, symbol: jj_lib::ref_name::RemoteRefSymbol<'_>| {
                kind == GitRefKind::Bookmark && symbol.name.as_str() == name
            };
            let _turn = crate::lock::Lock::directory(&git.layout.common_dir)?;
            let exported =
                jj_lib::git::export_some_refs(repo, is_ours).during("export a bookmark to git")?;
            if let Some((_, reason)) = exported.failed_bookmarks.into_iter().next() {
                return Err(reason).during("export a bookmark to git");
            }
        }
        Ok(())
    }
}
