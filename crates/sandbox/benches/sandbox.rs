//! Running `true` confined, beside bubblewrap with the same mounts and namespaces.
//!
//! Our time covers preparing a new sandbox from a verified policy, the launch and the teardown.
//! One row also verifies the grants each time, which bubblewrap has no counterpart of.

use std::error::Error;
use std::path::Path;
use std::process::Command;

use agentcore_grants::{Access, Ask, Environment, Grants, Policy, VcsLevel};
use agentcore_sandbox::{Sandbox, Setup};
use harness::bench::{Bench, Target, time};

fn main() -> Result<(), Box<dyn Error>> {
    let bench = Bench::from_args("sandbox");
    let root = tempfile::tempdir()?;
    let [project, home, temp] = ["project", "home", "tmp"].map(|name| root.path().join(name));
    [&project.join(".git"), &home, &temp].into_iter().try_for_each(std::fs::create_dir_all)?;
    let grants = Grants::new().system().write(&project).vcs(VcsLevel::Read);
    let verify = || grants.verify(&Ask::new(&project), &Environment::new()).expect("valid grants");
    let policy = verify();

    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let run = |policy: Policy| {
        let status = runtime.block_on(async {
            let sandbox = Sandbox::prepare(policy, Setup::new(&home, &temp)).await?;
            Ok::<_, Box<dyn Error>>(
                sandbox.spawn(sandbox.command("/usr/bin/true")).await?.wait().await?,
            )
        });
        assert!(status.expect("a sandbox").success());
    };
    let compare = |workload: &str, target, policy_for_run: &dyn Fn() -> Policy| {
        let mut peer = bubblewrap(&policy, &home, &temp);
        bench
            .compare(workload, || time(|| run(policy_for_run())))
            .peer("bubblewrap", target, || {
                time(|| assert!(peer.status().expect("bwrap").success()))
            })
            .run(201);
    };

    compare("true", Target::Ratio(1.5), &|| policy.clone());
    compare("true, verifying the grants too", Target::None, &verify);
    let ballast = std::hint::black_box(vec![1u8; bench.scaled(1 << 30)]);
    compare("true, from a 1 GiB supervisor", Target::Ratio(1.5), &|| policy.clone());
    drop(ballast);
    Ok(())
}

fn bubblewrap(policy: &Policy, home: &Path, temp: &Path) -> Command {
    let mut command = Command::new(harness::tools::program("bwrap"));
    command.args(["--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-net"]);
    command.args(["--die-with-parent", "--new-session", "--cap-drop", "ALL", "--clearenv"]);
    command.args(["--proc", "/proc", "--dev", "/dev", "--bind"]).args([temp, Path::new("/tmp")]);
    command.arg("--bind").args([home, home]);
    for mount in policy.mounts() {
        match mount.access() {
            Access::Hidden => command.arg("--tmpfs"),
            Access::Read => command.arg("--ro-bind").arg(mount.source()),
            Access::Write => command.arg("--bind").arg(mount.source()),
        }
        .arg(mount.target());
    }
    for link in policy.links().filter(|link| link.path.parent().is_some_and(|p| !policy.reads(p))) {
        command.arg("--symlink").args([&link.destination, &link.path]);
    }
    command.arg("--chdir").arg(policy.working_directory()).arg("/usr/bin/true");
    command
}
