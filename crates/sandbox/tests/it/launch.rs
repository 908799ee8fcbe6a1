use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::process::ExitStatusExt;

use agentcore_grants::{Placement, RefusalKind};
use agentcore_sandbox::{Abilities, Area, Mechanism, Sandbox, Signal, Socket, check};
use rustix::pty::{self, OpenptFlags};

use crate::scene::{Scene, block_on, confined, finish, on_both_tiers, output, ready, rerun, shell};

pub(crate) fn new_terminal() -> io::Result<(File, File)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let master = pty::openpt(flags)?;
    pty::unlockpt(&master)?;
    let terminal = pty::ioctl_tiocgptpeer(&master, flags)?;
    Ok((master.into(), terminal.into()))
}

#[test]
fn listeners_are_known_first_and_serve_every_command() {
    confined(async {
        for (placement, host_ports) in [(Placement::Os, vec![80]), (Placement::None, vec![])] {
            let scene = Scene::new();
            let policy = scene.policy(placement, scene.grants().host_port(80));
            let mut sandbox = Sandbox::prepare(policy, scene.setup().listeners(2)).await.unwrap();
            let mut listeners = sandbox.take_host_ports();
            assert_eq!(listeners.iter().map(|l| l.address.port()).collect::<Vec<_>>(), host_ports);
            listeners.extend(sandbox.take_listeners());
            assert_eq!(listeners.len(), host_ports.len() + 2);
            for listener in listeners {
                let port = listener.address.port();
                output(&sandbox, &format!("bash -c 'echo hello > /dev/tcp/127.0.0.1/{port}'"))
                    .await;
                let Socket::Tcp(socket) = listener.socket else { panic!("not TCP") };
                socket.set_nonblocking(false).unwrap();
                assert_eq!(io::read_to_string(socket.accept().unwrap().0).unwrap(), "hello\n");
            }
        }
    });
}

#[test]
fn the_status_is_exact_and_the_first_process_is_out_of_reach() {
    confined(async {
        let scene = Scene::new();
        let sandbox = scene.sandbox(Placement::Os, scene.grants()).await;
        let process = ready(&sandbox, shell(&sandbox, "echo; sleep 120")).await;
        process.signal(Signal::Terminate);
        assert_eq!(finish(process).await.0.signal(), Some(libc::SIGTERM));
        let script =
            "test ! -e /proc/1/root; test ! -e /proc/1/cmdline; grep CapEff /proc/self/status";
        assert_eq!(output(&sandbox, script).await, "CapEff:\t0000000000000000\n");
        let missing = sandbox.spawn(sandbox.command("no-such-program")).await.unwrap_err();
        assert!(missing.remedy().unwrap().contains("granted"));
    });
}

#[test]
fn an_ordinary_user_has_a_name_and_the_private_home() {
    harness::Isolation::new().ordinary_user().run(|| {
        confined(async {
            let scene = Scene::new();
            let sandbox = scene.sandbox(Placement::Os, scene.grants()).await;
            let home = output(&sandbox, "getent passwd $(id -un) | cut -d: -f6").await;
            assert_eq!(home.trim_end(), sandbox.home().to_str().unwrap());
        });
    });
}

#[test]
fn a_shared_terminal_works() {
    if std::env::var_os("ON_TERMINAL").is_some() {
        rustix::process::setsid().unwrap();
        rustix::process::ioctl_tiocsctty(io::stdin()).unwrap();
        return block_on(async {
            let scene = Scene::new();
            let sandbox = scene.sandbox(Placement::Os, scene.grants()).await;
            let script = "trap '' USR1; kill -USR1 0; read line < /dev/tty; echo got $line on $(tty); bash -ic 'kill -9 $$'";
            sandbox
                .spawn(shell(&sandbox, script).inherit_stdio())
                .await
                .unwrap()
                .wait()
                .await
                .unwrap();
            assert_eq!(rustix::termios::tcgetpgrp(io::stdin()), Ok(rustix::process::getpgrp()));
        });
    }
    on_both_tiers(async || {
        let (mut master, terminal) = new_terminal().unwrap();
        master.write_all(b"words\n").unwrap();
        let status = std::process::Command::new(std::env::current_exe().unwrap())
            .args(rerun("launch::a_shared_terminal_works"))
            .env("ON_TERMINAL", "1")
            .stdin(terminal.try_clone().unwrap())
            .stdout(terminal.try_clone().unwrap())
            .stderr(terminal)
            .status();
        let mut shown = Vec::new();
        // A terminal that nobody holds any more ends with an error.
        master.read_to_end(&mut shown).unwrap_err();
        let shown = String::from_utf8_lossy(&shown);
        assert!(status.unwrap().success() && shown.contains("got words on /dev/"), "{shown}");
    });
}

#[test]
fn what_cannot_be_held_is_refused_with_a_remedy() {
    let scene = Scene::new();
    let policy = scene.policy(Placement::Os, scene.grants());
    let mut able = Abilities::default();
    (able.linux, able.landlock, able.seccomp) = (true, 4, true);
    assert_eq!(Mechanism::choose(&policy, &able), Ok(Mechanism::Namespaces));
    assert!(
        Mechanism::Namespaces.declare(&policy, &able).limits.iter().any(|l| l.contains("socket"))
    );

    let mut hosts = [able.clone(), able.clone(), able];
    hosts[0].namespace_failure = Some("cannot create a user namespace".into());
    assert_eq!(Mechanism::choose(&policy, &hosts[0]), Ok(Mechanism::Landlock));
    hosts[0].landlock = 3;
    hosts[1].landlock = 0;
    hosts[2].seccomp = false;
    for host in hosts {
        let refusal = Mechanism::choose(&policy, &host).unwrap_err();
        assert_eq!(refusal.kind(), RefusalKind::Unsupported);
        assert!(refusal.remedy().unwrap().contains("--sandbox none"));
    }
    let unconfined = block_on(check(&scene.policy(Placement::None, scene.grants()))).unwrap();
    assert!(unconfined.holds(Area::Lifetime) && !unconfined.holds(Area::Files));
}

/// As an agent's shell tool needs.
#[test]
fn a_tree_can_be_owned_inside_a_sandbox() {
    if std::env::var_os("NESTED").is_some() {
        let scene = Scene::within(&std::env::temp_dir());
        let sandbox = block_on(scene.sandbox(Placement::None, scene.grants()));
        return assert_eq!(block_on(output(&sandbox, "setsid sleep 120 & echo done")), "done\n");
    }
    on_both_tiers(async || {
        let (scene, program) = (Scene::new(), std::env::current_exe().unwrap());
        let sandbox = scene.sandbox(Placement::Os, scene.grants().installation(&program)).await;
        let args = rerun("launch::a_tree_can_be_owned_inside_a_sandbox").join(" ");
        assert!(
            output(&sandbox, &format!("NESTED=1 {program:?} {args}")).await.contains("1 passed")
        );
    });
}
