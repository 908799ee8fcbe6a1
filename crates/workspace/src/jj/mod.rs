//! jj's operation log, bookmarks and working copies, through jj-lib.
//!
//! Commits and files are written by the same code as for git, into jj's git store. jj is then told of them.

mod replay;
mod revisions;
mod working_copy;
mod workspace;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use gix::ObjectId;
use jj_lib::backend::CommitId;
use jj_lib::commit::Commit;
use jj_lib::config::{ConfigLayer, ConfigSource, StackedConfig};
use jj_lib::default_backend_factories::default_backend_factories;
use jj_lib::local_working_copy::LocalWorkingCopy;
use jj_lib::object_id::ObjectId as _;
use jj_lib::ref_name::WorkspaceNameBuf;
use jj_lib::repo::{ReadonlyRepo, Repo as _, RepoLoader};
use jj_lib::settings::UserSettings;
use jj_lib::transaction::Transaction;
use jj_lib::working_copy::WorkingCopy;
use pollster::FutureExt;

pub(crate) use self::replay::replay;
pub(crate) use self::revisions::{is_visible, read_bookmark, resolve, swap_bookmark};
pub(crate) use self::workspace::{advance, attach, detach, parent};
use crate::error::{During, Error, Result};
use crate::git::Git;
use crate::layout::Layout;
use crate::lock::Lock;

/// A jj repository at its latest operation. The user's jj configuration is never read.
struct Jj {
    repo: Arc<ReadonlyRepo>,
    layout: Layout,
    /// Our own writers take turns, so that they leave jj no concurrent operations to merge.
    _turn: Option<Lock>,
}

impl Jj {
    fn read(git: &Git) -> Result<Self> {
        Self::load(git, None)
    }

    fn write(git: &Git) -> Result<Self> {
        Self::load(git, Some(Lock::directory(repo_dir(&git.layout)?)?))
    }

    fn load(git: &Git, turn: Option<Lock>) -> Result<Self> {
        let (identity, mut layer) = (git.identity(), ConfigLayer::empty(ConfigSource::User));
        for (key, value) in [("user.name", identity.name()), ("user.email", identity.email())] {
            layer.set_value(key, value).during("configure jj")?;
        }
        let mut config = StackedConfig::with_defaults();
        config.add_layer(layer);
        let settings = UserSettings::from_config(config).during("configure jj")?;
        let loader = RepoLoader::init_from_file_system(
            &settings,
            repo_dir(&git.layout)?,
            &default_backend_factories(),
        );
        let repo = loader
            .during("open the jj repository")?
            .load_at_head()
            .block_on()
            .during("read jj's operations")?;
        Ok(Self { repo, layout: git.layout.clone(), _turn: turn })
    }

    /// The commit with this id. With none, jj's root commit.
    fn commit(&self, id: Option<ObjectId>) -> Result<Commit> {
        let store = self.repo.store();
        id.map_or_else(
            || Ok(store.root_commit()),
            |id| store.get_commit(&commit_id(id)).during("read a jj commit"),
        )
    }

    /// Rebases what must be, and makes the transaction the latest operation.
    fn publish(&mut self, mut transaction: Transaction, description: &str) -> Result<()> {
        transaction.repo_mut().rebase_descendants().block_on().during("rebase descendants")?;
        let description = format!("agentcore: {description}");
        self.repo = transaction.commit(description).block_on().during("record a jj operation")?;
        crate::step("jj operation recorded");
        Ok(())
    }

    fn state_dir(&self) -> PathBuf {
        self.layout.root.join(".jj/working_copy")
    }

    /// What `.jj` says of the working files. It is read only if it is made of plain files.
    fn working_copy(&self) -> Result<LocalWorkingCopy> {
        let state = self.state_dir();
        let is_plain =
            |name| state.join(name).symlink_metadata().is_ok_and(|found| found.is_file());
        if !is_plain("checkout")
            || !is_plain("tree_state")
            || state.canonicalize().ok().as_ref() != Some(&state)
        {
            return Err(Error::Vcs {
                action: "read jj's working copy",
                cause: format!("{state:?} is damaged"),
            });
        }
        LocalWorkingCopy::load(
            self.repo.store().clone(),
            self.layout.root.clone(),
            state,
            self.repo.settings(),
        )
        .during("read jj's working copy")
    }

    fn workspace_name(&self) -> Result<WorkspaceNameBuf> {
        match &self.layout.jj_workspace {
            Some(name) => Ok(name.as_str().into()),
            None => Ok(self.working_copy()?.workspace_name().to_owned()),
        }
    }
}

fn repo_dir(layout: &Layout) -> Result<&Path> {
    layout.jj_repo.as_deref().ok_or_else(|| Error::NotARepository(layout.root.clone()))
}

fn commit_id(id: ObjectId) -> CommitId {
    CommitId::from_bytes(id.as_bytes())
}

/// The git id of a commit. jj's root commit has none.
fn object_id(id: &CommitId) -> Option<ObjectId> {
    ObjectId::try_from(id.as_bytes()).ok().filter(|id| !id.is_null())
}
