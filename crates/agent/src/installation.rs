//! Finding an agent's program, however it was installed, and what must be readable for it to run.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Enough of a file to hold a shebang line or a package manager's whole shim.
const HEAD_BYTES: u64 = 8 * 1024;

/// A program, ready to be started in a sandbox.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Installation {
    /// The file to execute.
    pub program: PathBuf,
    /// Arguments that come first: the script, when `program` is its interpreter.
    pub args: Vec<PathBuf>,
    /// Files and directories that it needs to read.
    pub readable: Vec<PathBuf>,
}

impl Installation {
    /// A program that needs only itself and the system.
    pub fn standalone(program: impl Into<PathBuf>) -> Self {
        let program = program.into();
        Self { readable: vec![program.clone()], program, args: Vec::new() }
    }

    /// The agent's own file: the script if there is one, else the program.
    pub fn entry(&self) -> &Path {
        self.args.first().unwrap_or(&self.program)
    }
}

/// The directories of a `PATH`.
#[derive(Debug, Clone, Default)]
pub struct SearchPath {
    directories: Vec<PathBuf>,
    /// A program that the caller named, which stands for whatever agent is looked for.
    chosen: Option<PathBuf>,
}

impl SearchPath {
    /// Splits a `PATH`. Relative entries are left out: they would find programs in the project under work.
    pub fn new(path: &OsStr) -> Self {
        Self {
            directories: std::env::split_paths(path).filter(|dir| dir.is_absolute()).collect(),
            chosen: None,
        }
    }

    pub(crate) fn choosing(mut self, program: Option<&PathBuf>) -> Self {
        self.chosen = program.cloned();
        self
    }

    /// The real file behind the first executable called `name`.
    pub fn find(&self, name: impl AsRef<Path>) -> Option<PathBuf> {
        let name = name.as_ref();
        let found = match name.is_absolute() {
            true => Some(name.to_owned()).filter(|path| is_executable(path)),
            false => {
                self.directories.iter().map(|dir| dir.join(name)).find(|path| is_executable(path))
            }
        }?;
        self.behind_version_manager(&found).unwrap_or(found).canonicalize().ok()
    }

    /// The program called `name`, with its package and its interpreter.
    pub fn installation(&self, name: &str) -> Option<Installation> {
        let found = self.find(self.chosen.as_deref().unwrap_or(name.as_ref()))?;
        let entry = behind_package_shim(&found).unwrap_or(found);
        let mut installation = Installation::standalone(&entry);
        if let Some(packages) = outermost_node_modules(&entry) {
            installation.readable = vec![packages.to_owned()];
        }
        // Starting the interpreter ourselves leaves the session's own `node` or `python` as the project wants it.
        if let Some(interpreter) = interpreter_of(&head(&entry)).and_then(|name| self.find(name)) {
            let libraries = interpreter.ancestors().nth(2).map(|prefix| prefix.join("lib"));
            installation.readable.extend(libraries.filter(|dir| dir.is_dir()));
            installation.readable.push(interpreter.clone());
            installation.args = vec![std::mem::replace(&mut installation.program, interpreter)];
        }
        Some(installation)
    }

    /// Shims of mise, asdf and Volta need the user's home to work, so ask the manager for the real file.
    fn behind_version_manager(&self, found: &Path) -> Option<PathBuf> {
        let real = found.canonicalize().ok()?;
        let manager = match real.file_name()?.to_str()? {
            "mise" if found.file_name()? != "mise" => real,
            "volta-shim" => real.with_file_name("volta"),
            _ if found.parent()?.ends_with("shims") && head(found).contains("asdf exec") => {
                self.find("asdf")?
            }
            _ => return None,
        };
        let mut which = Command::new(manager);
        // From `/`, so that no project's version file has a say.
        which.arg("which").arg(found.file_name()?).current_dir("/").stdin(Stdio::null());
        let answer = which.output().ok().filter(|output| output.status.success())?;
        Some(String::from_utf8_lossy(&answer.stdout).trim().into())
    }
}

fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// The start of a script; empty for any other file.
fn head(path: &Path) -> String {
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut bytes)) {
        Ok(_) if bytes.starts_with(b"#!") => String::from_utf8_lossy(&bytes).into_owned(),
        _ => String::new(),
    }
}

/// pnpm and Yarn put a shell script on `PATH` that runs `"$basedir/…/node_modules/…"`.
fn behind_package_shim(shim: &Path) -> Option<PathBuf> {
    let script = head(shim);
    let mut targets =
        script.split("\"$basedir/").skip(1).filter_map(|rest| Some(rest.split_once('"')?.0));
    let target = targets.find(|target| target.contains("node_modules/"))?;
    shim.parent()?.join(target).canonicalize().ok()
}

/// Dependencies are hoisted, so a package may load from anywhere under the top `node_modules`.
fn outermost_node_modules(file: &Path) -> Option<&Path> {
    file.ancestors().filter(|dir| dir.ends_with("node_modules")).last()
}

/// The program that a `#!/usr/bin/env NAME` line, or an absolute one without options, names.
fn interpreter_of(script: &str) -> Option<OsString> {
    let words: Vec<_> = script.strip_prefix("#!")?.lines().next()?.split_whitespace().collect();
    match words.as_slice() {
        [env, rest @ ..] if env.ends_with("/env") => {
            rest.iter().find(|word| !word.starts_with('-')).map(Into::into)
        }
        [interpreter] => Some(interpreter.into()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn program(path: PathBuf, text: &str) -> PathBuf {
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, text).unwrap();
        std::fs::set_permissions(&path, PermissionsExt::from_mode(0o755)).unwrap();
        path
    }

    #[test]
    fn a_script_behind_a_package_shim_brings_its_packages_and_interpreter_but_not_their_prefix() {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path().canonicalize().unwrap();
        let node = program(root.join("bin/node"), "binary");
        std::fs::create_dir(root.join("lib")).unwrap();
        let script = program(
            root.join("global/node_modules/.pnpm/a/node_modules/a/cli.js"),
            "#!/usr/bin/env -S node\n",
        );
        let shim = "#!/bin/sh\nexec \"$basedir/node\" \"$basedir/../global/node_modules/.pnpm/a/node_modules/a/cli.js\"";
        program(root.join("bin/agent"), shim);

        let found = SearchPath::new(root.join("bin").as_os_str()).installation("agent").unwrap();
        let readable = vec![root.join("global/node_modules"), root.join("lib"), node.clone()];
        assert_eq!(found, Installation { program: node, args: vec![script], readable });
    }

    #[test]
    fn a_relative_path_entry_finds_nothing() {
        assert_eq!(SearchPath::new(".:bin:".as_ref()).directories, Vec::<PathBuf>::new());
    }
}
