//! The command line that puts a program into new namespaces, built from util-linux and a shell.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs, io};

use super::scratch::Scratch;
use super::{DUMMY_KEY, Isolation};
use crate::tools;

/// In the range that Debian reserves and never gives to an account.
const UNUSED_ID: u32 = 65_123;

const KEY_VARIABLES: [&str; 3] = ["ANTHROPIC_API_KEY", "GEMINI_API_KEY", "OPENAI_API_KEY"];

/// Switches of the test libraries, which are all that is taken from the developer's environment.
const PASSED_VARIABLES: [&str; 4] =
    ["INSTA_UPDATE", "PROPTEST_CASES", "PROPTEST_RNG_SEED", "RUST_BACKTRACE"];

/// Why this host cannot make the namespaces, if it cannot.
pub(super) fn unavailable() -> Option<&'static str> {
    static REASON: LazyLock<Option<String>> = LazyLock::new(|| {
        let cause = match unshare().args(["ip", "link", "set", "lo", "up"]).output() {
            Ok(output) if output.status.success() => return None,
            Ok(output) => String::from_utf8_lossy(&output.stderr).into_owned(),
            Err(error) => format!("setpriv: {error}"),
        };
        Some(format!("isolation needs Linux namespaces, util-linux and iproute2: {cause}"))
    });
    REASON.as_deref()
}

/// A command that runs `argv` in isolation. Killing it, or the calling thread's end, kills all inside.
pub(super) fn command(
    isolation: &Isolation,
    scratch: &Scratch,
    argv: &[OsString],
) -> io::Result<Command> {
    let mut script = vec!["set -e".to_owned(), "ip link set lo up".to_owned()];
    let other_agents: BTreeSet<_> = tools::AGENTS
        .into_iter()
        .flat_map(tools::on_system)
        .map(fs::canonicalize)
        .collect::<io::Result<_>>()?;
    for agent in other_agents.iter().filter(|agent| !agent.starts_with(tools::root())) {
        script.push(bind(Path::new("/dev/null"), agent)?);
    }

    if let Some(size) = isolation.disk_mebibytes {
        script.push(format!("mkdir disk; mount --no-mtab -t tmpfs -o size={size}m disk disk"));
    }

    let launcher = if !is_root() {
        "setpriv --inh-caps=-all --ambient-caps=-all".to_owned()
    } else if isolation.ordinary_user {
        script.extend(open_private_ancestors(&needed_paths(isolation)?, scratch)?);
        scratch.give_to(UNUSED_ID)?;
        format!("setpriv --reuid={UNUSED_ID} --regid={UNUSED_ID} --clear-groups")
    } else {
        String::new()
    };
    if isolation.without_user_namespaces {
        // A process whose root is covered counts as being in a chroot, where nobody may make one.
        script.push(bind(Path::new("/"), Path::new("/"))?);
    }
    // The shell stays as process 1 to reap orphans, so the program is an ordinary process.
    script.extend([format!("{launcher} \"$@\""), "exit".to_owned()]);

    let mut command = unshare();
    command
        .args(["sh", "-c", &script.join("\n"), "isolated"])
        .args(argv)
        .current_dir(scratch.path("work"))
        .env("HOME", scratch.path("home"))
        .env("TMPDIR", scratch.path("tmp"))
        // Without it, snapshot tests would look for cargo to ask.
        .env("INSTA_WORKSPACE_ROOT", crate::workspace_root())
        .envs(KEY_VARIABLES.map(|name| (name, DUMMY_KEY)))
        .envs(PASSED_VARIABLES.into_iter().filter_map(|name| Some((name, env::var_os(name)?))))
        .envs(isolation.env.iter().cloned());
    Ok(command)
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

fn unshare() -> Command {
    let mut command = Command::new("setpriv");
    command.env_clear().env("PATH", tools::path());
    command.args(["--pdeathsig=KILL", "unshare", "--net", "--pid", "--mount-proc", "--kill-child"]);
    if !is_root() {
        command.args(["--map-current-user", "--keep-caps"]);
    }
    command
}

fn needed_paths(isolation: &Isolation) -> io::Result<Vec<PathBuf>> {
    let always = [crate::workspace_root().to_owned(), tools::root(), env::current_exe()?];
    always
        .iter()
        .filter(|path| path.exists())
        .chain(&isolation.reachable)
        .map(fs::canonicalize)
        .collect()
}

/// Shell lines that cover each ancestor which others may not enter with an open directory that
/// holds only the entries on the way to `paths`. The host's directories keep their modes.
fn open_private_ancestors(paths: &[PathBuf], scratch: &Scratch) -> io::Result<Vec<String>> {
    let mut private = BTreeMap::<&Path, BTreeSet<&Path>>::new();
    for entry in paths.iter().flat_map(|path| path.ancestors()) {
        if let Some(parent) = entry.parent()
            && parent.metadata()?.mode() & 0o001 == 0
        {
            private.entry(parent).or_default().insert(entry);
        }
    }

    let mut lines = Vec::new();
    // Deepest first, so that an outer cover carries the inner ones along.
    for (index, (dir, entries)) in private.into_iter().rev().enumerate() {
        let cover = scratch.path(&format!("cover-{index}"));
        fs::create_dir(&cover)?;
        fs::set_permissions(&cover, fs::Permissions::from_mode(0o755))?;
        for entry in entries {
            let mount_point = cover.join(entry.file_name().expect("it has a parent and no `..`"));
            if entry.is_dir() {
                fs::create_dir(&mount_point)
            } else {
                fs::write(&mount_point, "")
            }?;
            lines.push(bind(entry, &mount_point)?);
        }
        lines.push(bind(&cover, dir)?);
    }
    Ok(lines)
}

fn bind(source: &Path, target: &Path) -> io::Result<String> {
    let (source, target) = (source.to_string_lossy(), target.to_string_lossy());
    shlex::try_join(["mount", "--no-mtab", "--rbind", &source, &target]).map_err(io::Error::other)
}
