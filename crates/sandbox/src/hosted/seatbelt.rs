//! The placement `os` on macOS: a profile for `sandbox-exec`, in which the last rule that matches decides.

use std::collections::BTreeSet;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};

use agentcore_grants::{Access, Policy, Refusal, RefusalKind};
use agentcore_procs::Command;

use super::Paths;
use crate::{Area, Error, Part, Process, Setup};

/// By its full path, so that nothing on the session's `PATH` can stand in for it.
pub(crate) const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";
const BASE: &str = include_str!("seatbelt.sb");
/// Names, sizes and times stay visible, or no path through a hidden directory could be resolved.
/// Allowing and denying use the same names: a rule for one operation beats any rule for a pattern such as `file-read*`.
const READ: &str = "file-read-data file-read-xattr file-map-executable process-exec";
/// A hard link to a file would be writable where the file is not.
const WRITE: &str = "file-write* file-link";

pub(crate) fn can_hold(policy: &Policy) -> Result<(), Refusal> {
    let is_plain = |path: &Path| path.to_str().is_some_and(|text| !text.contains(char::is_control));
    let mut mounts = policy.mounts().chain(policy.home_mounts());
    if let Some(mount) = mounts.find(|mount| !is_plain(mount.source())) {
        let cause = format!("Seatbelt cannot name {:?}: it is not plain text", mount.source());
        return Err(Refusal::new(RefusalKind::Unsupported, cause, "rename it"));
    }
    let remedy = "grant it where it is, or use a container (--sandbox container)";
    super::require_in_place(policy, "Seatbelt", remedy)
}

pub(crate) fn parts() -> Vec<Part> {
    vec![
        Part::held(Area::Files, "Seatbelt"),
        Part::held(Area::VersionControl, "Seatbelt, with a private git directory beside the work"),
        Part::held(Area::Network, "Seatbelt, which opens only the chosen ports of loopback"),
        Part::held(Area::Processes, "Seatbelt"),
        Part::held(Area::SystemCalls, "Seatbelt, which opens only a few Mach services"),
        Part::held(Area::Lifetime, "a keeper process that kills the command's family"),
    ]
}

pub(crate) fn limits() -> Vec<&'static str> {
    vec![
        "This mechanism has not been run on macOS by its authors; `agentcore doctor` tries it.",
        "Memory, processor time, disk space and the number of processes are not limited.",
        "The session can learn the sizes and times of files that it cannot read.",
        "Other programs on this host can reach the session's gateway on loopback.",
        "The session has no /tmp and no UDP, and serves TCP only on granted host ports; $TMPDIR works.",
        "A process survives, still confined, if it leaves the command's process group and its parent exits.",
    ]
}

#[derive(Debug)]
pub(crate) struct Seatbelt {
    paths: Paths,
    ports: Vec<u16>,
}

impl Seatbelt {
    /// `ports` are those of the host's loopback that the session may use.
    pub(crate) fn prepare(policy: &Policy, setup: &Setup, ports: Vec<u16>) -> Self {
        Self { paths: Paths::new(policy, setup), ports }
    }

    pub(crate) async fn spawn(&self, command: Command) -> Result<Process, Error> {
        self.paths.link_into_home()?;
        let terminal = command.shared_terminal().and_then(terminal_path);
        let profile = self.profile(terminal.as_deref());
        Ok(Process::new(command.through(SANDBOX_EXEC, ["-p", &profile, "--"]).spawn().await?, None))
    }

    fn profile(&self, terminal: Option<&Path>) -> String {
        let mut rules = Vec::new();
        for (path, place) in self.paths.iter() {
            let within = format!("(subpath {})", quoted(path));
            let sockets = format!("network-bind network-inbound network-outbound {within}");
            rules.extend(match place.access {
                Access::Hidden => [
                    format!("(deny {READ} {WRITE} file-clone {within})"),
                    format!("(deny {sockets})"),
                ],
                Access::Read => [
                    format!("(allow {READ} file-clone {within})"),
                    format!("(deny {WRITE} {within})\n(deny {sockets})"),
                ],
                Access::Write => [
                    format!("(allow {READ} {WRITE} file-clone {within})"),
                    format!("(allow {sockets})"),
                ],
            });
        }
        let pin = |path| format!("(deny file-write-unlink (literal {}))", quoted(path));
        rules.extend(self.pinned().into_iter().map(pin));
        // A grant of `/` must not bring the user's other terminals, and must not take the basic devices away.
        rules.push(include_str!("seatbelt-devices.sb").trim_end().to_owned());
        rules.extend(terminal.map(|path| {
            format!("(allow file-read-data file-write-data file-ioctl (literal {}))", quoted(path))
        }));
        for port in &self.ports {
            rules.push(format!("(allow network-outbound (remote tcp \"localhost:{port}\"))"));
            rules.push(format!(
                "(allow network-bind network-inbound (local tcp \"localhost:{port}\"))"
            ));
        }
        format!("{BASE}\n{}\n", rules.join("\n"))
    }

    /// Rules go by name, so what leads to a granted or withheld path must keep its own.
    fn pinned(&self) -> BTreeSet<&Path> {
        let is_writable =
            |path: &&Path| self.paths.with(Access::Write).any(|w| path.starts_with(w));
        self.paths.iter().flat_map(|(path, _)| path.ancestors()).filter(is_writable).collect()
    }
}

fn terminal_path(terminal: BorrowedFd<'_>) -> Option<PathBuf> {
    Some(rustix::termios::ttyname(terminal, Vec::new()).ok()?.into_string().ok()?.into())
}

fn quoted(path: &Path) -> String {
    format!("\"{}\"", path.to_string_lossy().replace('\\', "\\\\").replace('"', "\\\""))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hosted::paths::Place;

    fn profile(places: &[(&str, Access)], ports: &[u16], terminal: Option<&str>) -> String {
        let place = |&(path, access): &(&str, _)| (path.into(), Place { access, identity: None });
        let paths = Paths::of(places.iter().map(place), Path::new("/state/s/home"));
        Seatbelt { paths, ports: ports.to_vec() }.profile(terminal.map(Path::new))
    }

    #[test]
    fn a_project_in_place() {
        let places = [
            ("/usr", Access::Read),
            ("/Users/u/app", Access::Write),
            ("/Users/u/app/.git", Access::Hidden),
            ("/Users/u/app/.git/objects", Access::Read),
            ("/Users/u/app/config/.env", Access::Hidden),
            ("/state/s/home", Access::Write),
            ("/state/s/vcs/top/git", Access::Read),
        ];
        insta::assert_snapshot!(profile(&places, &[49152], Some("/dev/ttys004")));
    }

    #[test]
    fn a_name_stays_text() {
        let places = [(r#"/a") (allow default) ("\"#, Access::Read), ("/", Access::Read)];
        insta::assert_snapshot!(profile(&places, &[], None).replace(BASE, ""));
    }
}
