//! A project, a session and their surroundings, in a scratch directory.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::Duration;

use agentcore_grants::{Ask, Environment, Grants, Placement, Policy};
use agentcore_sandbox::{Abilities, Command, Process, Sandbox, Setup, Stdio};
use tokio::io::AsyncReadExt;

pub(crate) const PATIENCE: Duration = Duration::from_secs(60);
/// What a test of the placement `container` calls the image that it makes.
pub(crate) const IMAGE: &str = "scene";
pub(crate) const SECRET: &str = "secret\n";

pub(crate) struct Scene(tempfile::TempDir);

impl Scene {
    /// It is outside `/tmp`, like a real project.
    pub(crate) fn new() -> Self {
        let outside_tmp = Path::new("/var/tmp");
        let usable = rustix::fs::access(outside_tmp, rustix::fs::Access::WRITE_OK).is_ok();
        Self::within(&if usable { outside_tmp.to_owned() } else { std::env::temp_dir() })
    }

    pub(crate) fn within(parent: &Path) -> Self {
        let scene = Self(tempfile::tempdir_in(parent).unwrap());
        for directory in ["project", "session/home", "session/tmp"] {
            fs::create_dir_all(scene.path(directory)).unwrap();
        }
        scene
    }

    pub(crate) fn path(&self, relative: &str) -> PathBuf {
        self.0.path().join(relative)
    }

    pub(crate) fn file(&self, relative: &str) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, SECRET).unwrap();
        path
    }

    pub(crate) fn grants(&self) -> Grants {
        Grants::new().system().write(self.path("project"))
    }

    pub(crate) fn setup(&self) -> Setup {
        Setup::new(self.path("session/home"), self.path("session/tmp"))
            .records(self.path("session"))
            .host(Environment::from_process())
    }

    /// The placement `none` takes its own grants in place of these.
    pub(crate) fn policy(&self, placement: Placement, grants: Grants) -> Policy {
        let grants = if placement == Placement::None { Grants::new().unconfined() } else { grants };
        let mut ask = Ask::new(self.path("project")).placement(placement);
        if placement == Placement::Container {
            ask.box_options = crate::container::image(&format!("localhost/{IMAGE}"));
        }
        grants.verify(&ask, &Environment::new()).unwrap()
    }

    pub(crate) async fn sandbox(&self, placement: Placement, grants: Grants) -> Sandbox {
        Sandbox::prepare(self.policy(placement, grants), self.setup()).await.unwrap()
    }
}

/// Runs a test, or declares that this host has no namespaces for it.
pub(crate) fn confined(test: impl Future<Output = ()>) {
    block_on(async {
        match Abilities::probe().await {
            Abilities { namespace_failure: Some(failure), .. } => harness::skip(failure),
            Abilities { landlock: ..2, .. } => harness::skip("Landlock is missing"),
            _ => test.await,
        }
    });
}

/// Runs a test on a host that is made to give no user namespaces, and has Landlock ABI 4.
pub(crate) fn without_namespaces(isolation: harness::Isolation, test: impl Future<Output = ()>) {
    isolation.without_user_namespaces().run(|| brokered(test));
}

/// Runs a test on such a host, or declares that the kernel is too old for it.
pub(crate) fn brokered(test: impl Future<Output = ()>) {
    block_on(async {
        let host = Abilities::probe().await;
        assert!(host.namespace_failure.is_some(), "this host has namespaces");
        match host {
            Abilities { broker_failure: Some(failure), .. } => harness::skip(failure),
            Abilities { landlock: ..4, .. } => harness::skip("Landlock ABI 4 is missing"),
            _ => test.await,
        }
    });
}

/// Runs a test without namespaces, and again with them.
pub(crate) fn on_both_tiers(test: impl AsyncFn()) {
    without_namespaces(harness::Isolation::new(), test());
    confined(test());
}

pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}

pub(crate) fn shell(sandbox: &Sandbox, script: &str) -> Command {
    sandbox.command("sh").args(["-c", script]).stdout(Stdio::Piped)
}

/// Starts a command, and waits for its first byte.
pub(crate) async fn ready(sandbox: &Sandbox, command: Command) -> Process {
    let mut process = sandbox.spawn(command).await.unwrap();
    process.stdout.as_mut().unwrap().read_u8().await.unwrap();
    process
}

pub(crate) async fn finish(mut process: Process) -> (ExitStatus, String) {
    let (mut text, mut pipe) = (String::new(), process.stdout.take().unwrap());
    tokio::time::timeout(PATIENCE, pipe.read_to_string(&mut text)).await.unwrap().unwrap();
    (process.wait().await.unwrap(), text)
}

/// All that a script writes. It must succeed.
pub(crate) async fn output(sandbox: &Sandbox, script: &str) -> String {
    let command = shell(sandbox, &format!("exec 2>&1; set -e; {script}"));
    let (status, text) = finish(sandbox.spawn(command).await.unwrap()).await;
    assert!(status.success(), "{script}: {status}: {text}");
    text
}

/// The arguments with which this binary runs one of its tests as a program.
pub(crate) fn rerun(test: &str) -> [&str; 4] {
    ["--exact", test, "--nocapture", "--quiet"]
}
