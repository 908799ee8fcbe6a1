//! Running a test's body where a real agent can reach nothing of the developer's.

mod namespaces;
mod scratch;

use std::cell::Cell;
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read};
use std::path::PathBuf;
use std::process::{self, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;
use std::{env, fs, thread};

use scratch::Scratch;

/// The value of every provider's key variable inside the isolation.
pub const DUMMY_KEY: &str = "dummy-key-for-tests";

/// Tells the inner process which call's body to run.
const CALL_VARIABLE: &str = "HARNESS_CALL";
/// Names the file that the inner process creates once the body has returned.
const PROOF_VARIABLE: &str = "HARNESS_PROOF";

const TEST_TIMEOUT: Duration = Duration::from_secs(5 * 60);
const BENCHMARK_TIMEOUT: Duration = Duration::from_secs(30 * 60);

static BODY_STARTED: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// How many isolated bodies this test has come to so far.
    static CALLS: Cell<u32> = const { Cell::new(0) };
}

/// Runs `body` with the default [`Isolation`].
pub fn isolated(body: impl FnOnce()) {
    Isolation::new().run(body);
}

/// Runs `body` with the default [`Isolation`], from a `#[tokio::test]` or `#[tokio::main]`.
pub async fn isolated_async(body: impl Future<Output = ()>) {
    Isolation::new().run_async(body).await;
}

/// Whether this process is running an isolated body. Helpers that start an agent assert it.
pub fn is_isolated() -> bool {
    BODY_STARTED.load(Ordering::Relaxed)
}

/// Runs the current test again, alone, in new network, PID and mount namespaces.
///
/// The body sees only loopback, and an environment that holds [`tools::path`](crate::tools::path),
/// a throwaway `HOME` and `TMPDIR`, and [`DUMMY_KEY`] for each provider. It starts in an empty
/// directory. Every process that it leaves is killed. The rest of the file system is the host's.
///
/// Call it on the thread of a `#[test]`, or from a benchmark's `main`. Code before it runs both
/// outside and inside, so set-up belongs in the body; code after it runs only outside. A test may
/// make several calls, each with namespaces of its own. A host without namespaces is a [`skip`](crate::skip()).
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Isolation {
    ordinary_user: bool,
    without_user_namespaces: bool,
    disk_mebibytes: Option<usize>,
    timeout: Option<Duration>,
    env: Vec<(OsString, OsString)>,
    reachable: Vec<PathBuf>,
}

impl Isolation {
    /// Runs as the current user, for at most 5 minutes (30 from a `main`).
    pub fn new() -> Self {
        Self::default()
    }

    /// When we are root, runs the body under a uid that has no account.
    ///
    /// It can reach the checkout, the tools and the built programs even below a private directory.
    pub fn ordinary_user(mut self) -> Self {
        self.ordinary_user = true;
        self
    }

    /// Makes a host like stock Ubuntu 24.04: the kernel refuses the body any user namespace, and the sandbox
    /// uses no more of Landlock than ABI 4.
    pub fn without_user_namespaces(mut self) -> Self {
        self.without_user_namespaces = true;
        self.env("AGENTCORE_MAX_LANDLOCK_ABI", "4")
    }

    /// Lets the [`ordinary_user`](Self::ordinary_user) reach one more path below a private directory.
    pub fn reach(mut self, path: impl Into<PathBuf>) -> Self {
        self.reachable.push(path.into());
        self
    }

    /// Gives the body the directory `disk` in its working directory: a file system of this size, to fill.
    pub fn small_disk(mut self, mebibytes: usize) -> Self {
        self.disk_mebibytes = Some(mebibytes);
        self
    }

    /// Kills the body and fails after this long.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Adds or replaces a variable of the body's environment.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Runs `body` in isolation.
    ///
    /// # Panics
    /// If the body fails, does not reach its end, or takes too long.
    pub fn run(self, body: impl FnOnce()) {
        if let Some(proof) = self.enter() {
            body();
            leave(proof);
        }
    }

    /// Like [`run`](Self::run), on the caller's runtime.
    pub async fn run_async(self, body: impl Future<Output = ()>) {
        if let Some(proof) = self.enter() {
            body.await;
            leave(proof);
        }
    }

    /// Runs a command in isolation, on the caller's terminal and with no time limit.
    pub fn run_command(self, argv: &[OsString]) -> io::Result<ExitStatus> {
        let scratch = Scratch::new()?;
        namespaces::command(&self, &scratch, argv)?.status()
    }

    /// Returns where to leave the proof if this process is the one to run the body.
    fn enter(self) -> Option<PathBuf> {
        assert!(!is_isolated(), "isolated bodies cannot be nested");
        let thread = thread::current();
        let test = thread.name().expect("isolation must start on the test's own thread");
        let call = format!("{test}#{}", CALLS.replace(CALLS.get() + 1));

        if let Some(wanted) = env::var_os(CALL_VARIABLE) {
            let proof = env::var_os(PROOF_VARIABLE).filter(|_| wanted == *call)?;
            BODY_STARTED.store(true, Ordering::Relaxed);
            return Some(proof.into());
        }
        match namespaces::unavailable() {
            Some(reason) => crate::skip(reason),
            None => self
                .run_again(test, &call)
                .unwrap_or_else(|error| panic!("isolated {test}: {error}")),
        }
        None
    }

    fn run_again(self, test: &str, call: &str) -> io::Result<()> {
        let mut argv = vec![env::current_exe()?.into_os_string()];
        let default_timeout = if test == "main" {
            argv.extend(env::args_os().skip(1));
            BENCHMARK_TIMEOUT
        } else {
            argv.extend(
                [test, "--exact", "--include-ignored", "--nocapture", "--quiet"]
                    .map(OsString::from),
            );
            TEST_TIMEOUT
        };

        let scratch = Scratch::new()?;
        let (proof, skips) = (scratch.path("proof"), scratch.path("skips"));
        let mut command = namespaces::command(&self, &scratch, &argv)?;
        command
            .env(CALL_VARIABLE, call)
            .env(PROOF_VARIABLE, &proof)
            .env(crate::SKIP_LOG_VARIABLE, &skips);
        let status = run_relayed(command, self.timeout.unwrap_or(default_timeout))?;

        if !status.success() {
            return Err(io::Error::other(format!(
                "the body failed ({status}); its output is above"
            )));
        }
        if !proof.exists() {
            return Err(io::Error::other("the process ended without running the body to its end"));
        }
        if skips.exists() {
            let skips = fs::read_to_string(skips)?;
            skips
                .lines()
                .filter_map(|line| line.split_once('\t'))
                .for_each(|(_, reason)| crate::skip(reason));
        }
        Ok(())
    }
}

fn leave(proof: PathBuf) -> ! {
    fs::write(proof, "").expect("the scratch directory should be writable");
    process::exit(0)
}

/// Runs a command, passing its output through `print!` so that the test runner captures it.
fn run_relayed(mut command: Command, timeout: Duration) -> io::Result<ExitStatus> {
    let mut child =
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let (open, closed) = mpsc::channel();
    relay(child.stdout.take().expect("it is piped"), open.clone(), |line| println!("{line}"));
    relay(child.stderr.take().expect("it is piped"), open, |line| eprintln!("{line}"));

    // The namespace's first process holds both pipes, so they close only when it has ended.
    if closed.recv_timeout(timeout) == Err(RecvTimeoutError::Timeout) {
        child.kill()?;
        child.wait()?;
        let _ = closed.recv();
        return Err(io::Error::new(io::ErrorKind::TimedOut, format!("killed after {timeout:?}")));
    }
    child.wait()
}

/// Prints a pipe's lines, and drops `open` at its end.
fn relay(pipe: impl Read + Send + 'static, open: Sender<()>, print: fn(&str)) {
    thread::spawn(move || {
        for line in BufReader::new(pipe).split(b'\n').map_while(Result::ok) {
            print(&String::from_utf8_lossy(&line));
        }
        drop(open);
    });
}
