//! What it takes to add an agent: a [`Descriptor`], a command line and a [`Driver`].
//!
//! A backend does no I/O. The runner finds the program, confines it, feeds its output to the driver,
//! keeps the clocks and decides how the session ended.

mod account;
mod assistance;
mod descriptor;
mod driver;
mod launch;
mod tools;
mod turn;

use agentcore_types::Profile;

pub use account::{Account, Cloud, Extensions, Login, LoginLookup, Renewal};
pub use assistance::{Assistance, Unpack};
pub use descriptor::{Descriptor, Feature, ToolNames};
pub(crate) use driver::Signal;
pub use driver::{
    Decision, Driver, Instruction, Outbox, Permission, Reading, Settlement, Spent, as_plain_text,
};
pub use launch::{Launch, Place, Unsupported};
pub(crate) use tools::ToolError;
pub use tools::ToolSet;
pub use turn::{
    Approvals, Budgets, Detail, Endpoint, OwnSandbox, ProjectTrust, SystemPrompt, TokenKind, Turn,
};

pub use crate::installation::{Installation, SearchPath};
pub use crate::servers::referenced_variable;

/// One kind of coding agent.
pub trait Backend: std::fmt::Debug + Send + Sync + 'static {
    /// The facts about the agent.
    fn descriptor(&self) -> &Descriptor;

    /// Finds the agent's program, and what must be readable for it to run.
    fn locate(&self, search: &SearchPath) -> Option<Installation> {
        search.installation(self.descriptor().executable)
    }

    /// What the runner must do for the agent.
    fn assistance(&self) -> Assistance {
        Assistance::NONE
    }

    /// What the agent's user may already have: clouds, a login, and files of their own.
    fn account(&self) -> Account {
        Account::NONE
    }

    /// Refuses a profile that lacks something which this agent needs, before any default is filled in.
    fn check(&self, _profile: &Profile) -> Result<(), Unsupported> {
        Ok(())
    }

    /// The arguments, variables and files that start the agent for `turn`.
    ///
    /// It is also called for a dry run. Anything in `turn` that the agent cannot honour must be refused.
    fn launch(&self, turn: &Turn) -> Result<Launch, Unsupported>;

    /// The state machine that talks to the started agent.
    fn driver(&self, turn: &Turn) -> Box<dyn Driver>;
}

impl<B: Backend + ?Sized> Backend for std::sync::Arc<B> {
    fn descriptor(&self) -> &Descriptor {
        (**self).descriptor()
    }

    fn locate(&self, search: &SearchPath) -> Option<Installation> {
        (**self).locate(search)
    }

    fn assistance(&self) -> Assistance {
        (**self).assistance()
    }

    fn account(&self) -> Account {
        (**self).account()
    }

    fn check(&self, profile: &Profile) -> Result<(), Unsupported> {
        (**self).check(profile)
    }

    fn launch(&self, turn: &Turn) -> Result<Launch, Unsupported> {
        (**self).launch(turn)
    }

    fn driver(&self, turn: &Turn) -> Box<dyn Driver> {
        (**self).driver(turn)
    }
}
