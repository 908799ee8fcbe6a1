//! What to start.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use crate::{PipeReader, PipeWriter, SpawnError, Tree, platform};

/// Where a program is sought if the command has no `PATH`.
pub(crate) const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// Where one of a command's standard streams leads.
#[derive(Debug, Default)]
#[non_exhaustive]
pub enum Stdio {
    /// To `/dev/null`.
    #[default]
    Null,
    /// To a pipe, whose other end is in the [`Tree`].
    Piped,
    /// To where this process's own leads. If that is a terminal, the command joins this process's job,
    /// so that `/dev/tty`, Ctrl-C and Ctrl-Z work.
    Inherit,
    /// To an open file.
    File(File),
}

/// A program to start. Its environment starts empty and its streams lead nowhere.
///
/// A program with no `/` in its name is sought on the `PATH` that is set here, else in the system's usual directories.
/// `Debug` shows the names of variables and not their values.
#[must_use]
pub struct Command {
    pub(crate) program: OsString,
    pub(crate) args: Vec<OsString>,
    pub(crate) env: BTreeMap<OsString, OsString>,
    pub(crate) directory: Option<PathBuf>,
    stdio: [Stdio; 3],
}

impl Command {
    /// A command with no arguments.
    pub fn new(program: impl Into<OsString>) -> Self {
        Self {
            program: program.into(),
            args: Vec::new(),
            env: BTreeMap::new(),
            directory: None,
            stdio: Default::default(),
        }
    }

    /// Adds an argument.
    pub fn arg(self, arg: impl Into<OsString>) -> Self {
        self.args([arg])
    }

    /// Adds arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Sets a variable.
    pub fn env(self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.envs([(name, value)])
    }

    /// Sets variables.
    pub fn envs(
        mut self,
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Self {
        self.env.extend(variables.into_iter().map(|(name, value)| (name.into(), value.into())));
        self
    }

    /// Sets the working directory.
    pub fn current_dir(mut self, directory: impl Into<PathBuf>) -> Self {
        self.directory = Some(directory.into());
        self
    }

    /// Sets standard input.
    pub fn stdin(mut self, stdio: Stdio) -> Self {
        self.stdio[0] = stdio;
        self
    }

    /// Sets standard output.
    pub fn stdout(mut self, stdio: Stdio) -> Self {
        self.stdio[1] = stdio;
        self
    }

    /// Sets standard error.
    pub fn stderr(mut self, stdio: Stdio) -> Self {
        self.stdio[2] = stdio;
        self
    }

    /// Lets all three streams lead where this process's own do.
    pub fn inherit_stdio(self) -> Self {
        self.stdin(Stdio::Inherit).stdout(Stdio::Inherit).stderr(Stdio::Inherit)
    }

    /// Has `launcher` start it: the program and its arguments follow `args`.
    pub fn through(
        mut self,
        launcher: impl Into<OsString>,
        args: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Self {
        let program = std::mem::replace(&mut self.program, launcher.into());
        self.args.splice(..0, args.into_iter().map(Into::into).chain([program]));
        self
    }

    /// The program.
    pub fn get_program(&self) -> &OsStr {
        &self.program
    }

    /// The arguments.
    pub fn get_args(&self) -> impl Iterator<Item = &OsStr> {
        self.args.iter().map(OsString::as_os_str)
    }

    /// The variables.
    pub fn get_envs(&self) -> impl Iterator<Item = (&OsStr, &OsStr)> {
        self.env.iter().map(|(name, value)| (name.as_os_str(), value.as_os_str()))
    }

    /// The file that standard error leads to, if it was given one.
    pub fn stderr_file(&self) -> Option<&File> {
        if let Stdio::File(file) = &self.stdio[2] { Some(file) } else { None }
    }

    /// A command of another program, such as a container engine, that takes over these streams and nothing else.
    pub fn with_only_streams(self, program: impl Into<OsString>) -> Self {
        Self { stdio: self.stdio, ..Self::new(program) }
    }

    /// The working directory, if one is set.
    pub fn get_current_dir(&self) -> Option<&Path> {
        self.directory.as_deref()
    }

    /// The inherited files and terminals among the streams, and the given files.
    pub fn open_streams(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.stdio.iter().zip(own_streams()).filter_map(|(stdio, own)| match stdio {
            Stdio::Inherit => Some(own),
            Stdio::File(file) => Some(file.as_fd()),
            Stdio::Null | Stdio::Piped => None,
        })
    }

    /// The terminal that the command would share with this process.
    pub fn shared_terminal(&self) -> Option<BorrowedFd<'static>> {
        let inherited = self.stdio.iter().zip(own_streams());
        inherited
            .filter(|(s, _)| matches!(s, Stdio::Inherit))
            .map(|(_, fd)| fd)
            .find(|fd| fd.is_terminal())
    }

    /// Starts it with no confinement. It needs a Tokio runtime with I/O enabled.
    pub async fn spawn(self) -> Result<Tree, SpawnError> {
        platform::spawn(self).await
    }

    /// Opens the streams: the command's ends (none where it inherits), and ours.
    pub(crate) fn take_streams(&mut self) -> Result<([Option<OwnedFd>; 3], Pipes), SpawnError> {
        let mut pipes = Pipes::default();
        let mut open = |number: usize| -> io::Result<Option<OwnedFd>> {
            Ok(Some(match std::mem::take(&mut self.stdio[number]) {
                Stdio::Inherit => return Ok(None),
                Stdio::Null => File::options().read(true).write(true).open("/dev/null")?.into(),
                Stdio::File(file) => file.into(),
                Stdio::Piped if number == 0 => {
                    let (theirs, ours) = io::pipe()?;
                    pipes.stdin = Some(PipeWriter::from_owned_fd(ours.into())?);
                    theirs.into()
                }
                Stdio::Piped => {
                    let (ours, theirs) = io::pipe()?;
                    let slot = if number == 1 { &mut pipes.stdout } else { &mut pipes.stderr };
                    *slot = Some(PipeReader::from_owned_fd(ours.into())?);
                    theirs.into()
                }
            }))
        };
        let mut open = |n| open(n).map_err(|e| SpawnError::setup("open the standard streams", e));
        Ok(([open(0)?, open(1)?, open(2)?], pipes))
    }
}

fn own_streams() -> [BorrowedFd<'static>; 3] {
    [rustix::stdio::stdin(), rustix::stdio::stdout(), rustix::stdio::stderr()]
}

#[derive(Debug, Default)]
pub(crate) struct Pipes {
    pub(crate) stdin: Option<PipeWriter>,
    pub(crate) stdout: Option<PipeReader>,
    pub(crate) stderr: Option<PipeReader>,
}

impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Command")
            .field("program", &self.program)
            .field("args", &self.args)
            .field("env", &self.env.keys())
            .field("directory", &self.directory)
            .field("stdio", &self.stdio)
            .finish()
    }
}
