//! What must still work, and what is refused, on a host that gives no user namespaces.

use std::fs;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::unix::net::{UnixListener, UnixStream};

use agentcore_grants::{Access, Grants, Placement, RefusalKind};
use agentcore_sandbox::{Mechanism, Sandbox, Stdio, check};
use harness::Isolation;
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketType};

use crate::scene::{
    SECRET, Scene, brokered, finish, on_both_tiers, output, ready, rerun, shell, without_namespaces,
};

#[test]
fn modes_times_and_signals_work_within_the_session() {
    on_both_tiers(async || {
        let scene = Scene::new();
        let sandbox = scene.sandbox(Placement::Os, scene.grants()).await;
        let script = "mkdir d; echo 1 > d/f; ln -s f d/l; chmod 751 d/l; chown $(id -u) d/f
            touch -d @1000 d/f; touch -h -d @2000 d/l; cp -a d ~/copy; tar cf - d | tar xf - -C $TMPDIR
            stat -c '%a %Y' ~/copy/f $TMPDIR/d/f $TMPDIR/d/l";
        assert_eq!(output(&sandbox, script).await, "751 1000\n751 1000\n777 2000\n");
        let script = "exec 2> /dev/null; sleep 120 & renice -n 19 -p $! > /dev/null; kill $!; wait $! || echo $?
            bash -c 'set -m; sleep 120 & kill -- -$!; wait $!' || echo $?
            trap 'echo group' USR1; kill -USR1 0";
        assert_eq!(output(&sandbox, script).await, "143\n143\ngroup\n");
    });
}

fn use_own_servers_and_terminals() {
    for (bound, dialled) in [("127.0.0.1:0", "127.0.0.1"), ("0.0.0.0:0", "localhost")] {
        let server = TcpListener::bind(bound).unwrap();
        let port = server.local_addr().unwrap().port();
        TcpStream::connect((dialled, port)).unwrap().write_all(b"x").unwrap();
        server.accept().unwrap().0.read_exact(&mut [0]).unwrap();
        let mut interface = [0u8; 16];
        #[expect(unsafe_code, reason = "no library here reads this option")]
        // SAFETY: the buffer is as long as is said.
        unsafe {
            let (fd, name) = (std::os::fd::AsRawFd::as_raw_fd(&server), interface.as_mut_ptr());
            libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_BINDTODEVICE, name.cast(), &mut 16)
        };
        assert!(interface.starts_with(b"lo\0"), "{bound} is on the network");
        drop(server);
        TcpStream::connect((dialled, port)).unwrap_err();
    }
    TcpStream::connect(std::env::var("GRANTED").unwrap()).unwrap();
    let _server = UnixListener::bind("socket").unwrap();
    UnixStream::connect("socket").unwrap();
    let (mut master, mut terminal) = crate::launch::new_terminal().unwrap();
    master.write_all(b"x\n").unwrap();
    terminal.read_exact(&mut [0]).unwrap();
}

#[test]
fn a_session_has_its_own_servers_and_terminals_and_the_granted_ports() {
    if std::env::var_os("GRANTED").is_some() {
        return use_own_servers_and_terminals();
    }
    without_namespaces(Isolation::new().ordinary_user(), async {
        let (scene, program) = (Scene::new(), std::env::current_exe().unwrap());
        let granted = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = granted.local_addr().unwrap();
        let grants = scene.grants().installation(&program).host_port(address.port());
        let setup = scene.setup().listeners(1);
        let mut sandbox =
            Sandbox::prepare(scene.policy(Placement::Os, grants), setup).await.unwrap();
        assert_eq!(sandbox.declaration().mechanism, Mechanism::Landlock);

        let ours = sandbox.take_listeners().remove(0);
        output(&sandbox, &format!("bash -c ': > /dev/tcp/127.0.0.1/{}'", ours.address.port()))
            .await;
        let test = "brokered::a_session_has_its_own_servers_and_terminals_and_the_granted_ports";
        let script = format!("GRANTED={address} {program:?} {}", rerun(test).join(" "));
        assert!(output(&sandbox, &script).await.contains("1 passed"));
    });
}

#[test]
fn a_session_cannot_share_a_port_of_the_host() {
    let listen = |address: SocketAddr| {
        let socket = net::socket(AddressFamily::INET, SocketType::STREAM, None)?;
        net::sockopt::set_socket_reuseport(&socket, true)?;
        net::bind(&socket, &address)?;
        net::listen(&socket, 1).map(|()| TcpListener::from(socket))
    };
    if let Ok(address) = std::env::var("SHARED") {
        return assert_eq!(listen(address.parse().unwrap()).unwrap_err(), Errno::ADDRINUSE);
    }
    without_namespaces(Isolation::new(), async {
        let (scene, program) = (Scene::new(), std::env::current_exe().unwrap());
        let hosts = listen(([127, 0, 0, 1], 0).into()).unwrap();
        let address = hosts.local_addr().unwrap();
        listen(address).expect("an unconfined process can");
        let sandbox = scene.sandbox(Placement::Os, scene.grants().installation(&program)).await;
        let test = rerun("brokered::a_session_cannot_share_a_port_of_the_host").join(" ");
        let script = format!("SHARED={address} {program:?} {test}");
        assert!(output(&sandbox, &script).await.contains("1 passed"));
    });
}

/// There the namespaces can be made, and only mounting a `/proc` in them fails.
#[test]
fn a_host_that_covers_parts_of_proc_as_containers_do_gets_this_mechanism() {
    if !rustix::process::geteuid().is_root() {
        return harness::skip("it needs root");
    }
    harness::isolated(|| {
        let script = "mount --bind /proc/sys /proc/sys && mount --bind /dev/null /proc/uptime";
        assert!(std::process::Command::new("sh").args(["-c", script]).status().unwrap().success());
        brokered(async {
            let scene = Scene::new();
            let sandbox = scene.sandbox(Placement::Os, scene.grants()).await;
            assert_eq!(sandbox.declaration().mechanism, Mechanism::Landlock);
            assert_eq!(output(&sandbox, "echo works").await, "works\n");
        });
    });
}

#[test]
fn a_mount_in_the_home_is_a_link_that_cannot_be_written() {
    without_namespaces(Isolation::new(), async {
        let scene = Scene::new();
        scene.file("cache/crate");
        let grants =
            scene.grants().bind_in_home(scene.path("cache"), ".cargo/registry", Access::Read);
        let sandbox = scene.sandbox(Placement::Os, grants).await;
        let script =
            "cd ~/.cargo; touch lock; cat registry/crate; touch registry/x 2>&- || echo no";
        for _ in 0..2 {
            assert_eq!(output(&sandbox, script).await, format!("{SECRET}no\n"));
        }
    });
}

#[test]
fn a_hidden_file_stays_hidden_by_another_name_and_when_the_host_replaces_it() {
    without_namespaces(Isolation::new(), async {
        let scene = Scene::new();
        let hidden = scene.file("project/.env");
        scene.file("project/open");
        fs::hard_link(&hidden, scene.path("project/twin")).unwrap();
        let grants = Grants::new().system().read(scene.path("project")).hide(&hidden);
        let sandbox = scene.sandbox(Placement::Os, grants).await;
        let script = "echo $(cat .env twin); read line; cat .env open";
        let mut process = ready(&sandbox, shell(&sandbox, script).stdin(Stdio::Piped)).await;
        fs::rename(scene.file("project/.env.new"), &hidden).unwrap();
        process.stdin = None;
        assert_eq!(finish(process).await.1, SECRET);
    });
}

#[test]
fn a_repository_in_a_writable_directory_is_refused_with_both_ways_out() {
    without_namespaces(Isolation::new(), async {
        let scene = Scene::new();
        scene.file("project/.git/config");
        let grants = scene.grants().hide(scene.file("project/.env"));
        let policy = scene.policy(Placement::Os, grants);
        let refusal = check(&policy).await.unwrap_err();
        assert_eq!(refusal.kind(), RefusalKind::Unsupported);
        assert!(refusal.to_string().contains(".git"), "{refusal}");
        let remedy = refusal.remedy().unwrap();
        assert!(remedy.contains("--worktree") && remedy.contains("apparmor_restrict"), "{remedy}");
        let error = Sandbox::prepare(policy, scene.setup()).await.unwrap_err();
        assert_eq!(error.remedy(), Some(remedy));
    });
}
