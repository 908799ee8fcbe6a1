//! An enforcer that starts no process.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::{Mutex, MutexGuard, PoisonError};

use agentcore_agent::{Boundary, Enforce, Error, Request};
use agentcore_grants::{Ask, Environment, Grants};
use agentcore_types::{Ending, Profile, Report};

/// For tests of code that takes an [`Enforce`]. It verifies its grants, admits requests and is released as the real one
/// is, and answers each turn from a script. It needs no agent, key, engine or kernel feature.
#[derive(Debug)]
pub struct FakeEnforcer {
    boundary: Boundary,
    script: Mutex<VecDeque<Result<(Ending, String), Error>>>,
    requests: Mutex<Vec<Request>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl FakeEnforcer {
    /// Takes what [`Runner::enforcer`](agentcore_agent::Runner::enforcer) does.
    pub fn new(
        profile: Profile,
        workdir: impl Into<PathBuf>,
        grants: Grants,
    ) -> Result<Self, Error> {
        let workdir = workdir.into();
        let mut ask = Ask::from_profile(&profile, &workdir);
        ask.tools.clear();
        let policy = grants.verify(&ask, &Environment::new())?;
        let boundary = Boundary::new(profile, workdir, grants, policy)?;
        Ok(Self { boundary, script: Mutex::default(), requests: Mutex::default() })
    }

    /// Adds a turn that ends so, with `text` as the agent's last message. Past the script, a turn panics.
    #[must_use]
    pub fn ends(self, ending: Ending, text: impl Into<String>) -> Self {
        lock(&self.script).push_back(Ok((ending, text.into())));
        self
    }

    /// Adds a turn that does not start, such as one refused for drift.
    #[must_use]
    pub fn refuses(self, error: impl Into<Error>) -> Self {
        lock(&self.script).push_back(Err(error.into()));
        self
    }

    /// The requests that it has admitted since the last call, as it filled them in.
    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut lock(&self.requests))
    }

    fn answer(&self, mut request: Request) -> Result<Report, Error> {
        self.boundary.admit(&mut request)?;
        let (profile, work) = (request.profile.clone(), request.work.clone());
        lock(&self.requests).push(request);
        let (ending, text) =
            lock(&self.script).pop_front().expect("the script has another turn")?;
        let mut report = Report::new("fake", &profile.agent, ending, Default::default());
        (report.text, report.role, report.work) = (text, profile.role().to_owned(), work);
        (report.model, report.placement) = (profile.model, profile.placement);
        Ok(report)
    }
}

impl Enforce for FakeEnforcer {
    fn boundary(&self) -> &Boundary {
        &self.boundary
    }

    fn run(
        &self,
        request: Request,
    ) -> Pin<Box<dyn Future<Output = Result<Report, Error>> + Send + '_>> {
        Box::pin(async { self.answer(request) })
    }
}
