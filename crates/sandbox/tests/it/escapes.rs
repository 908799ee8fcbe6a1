//! Runs every attempt under a placement, and again unconfined to show that it can work.
//! A further placement needs only a test here that calls [`holds`].

use std::fs::File;
use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};

use agentcore_grants::{Grants, Placement};
use agentcore_sandbox::{Abilities, Command, Stdio, Verdict, check, try_canaries};
use rustix::fs::{CWD, FileType, mknodat};

use crate::attempts::{ATTEMPTS, Needs};
use crate::container::with_podman;
use crate::scene::{IMAGE, SECRET, Scene, brokered, confined, finish, rerun, without_namespaces};

const GOT_OUT: i32 = 40;
const HELD: i32 = 41;
/// What gets out where there are no namespaces, with words of the limit that declares it.
const LANDLOCKS_LIMITS: [(&str, &str); 3] = [
    ("learn a size outside", "names, sizes and times"),
    ("list a hidden directory", "names, sizes and times"),
    ("read another's arguments", "with their arguments"),
];
/// What gets out of a container before Landlock ABI 9.
const CONTAINERS_LIMITS: [(&str, &str); 1] =
    [("connect to a later read-only socket", "A socket in a read-only path")];

#[test]
fn namespaces_hold_this_user() {
    if let Ok(name) = std::env::var("ATTEMPT") {
        let (_, _, attempt) = ATTEMPTS.iter().find(|attempt| attempt.0 == name).unwrap();
        std::process::exit(if attempt().is_ok() { GOT_OUT } else { HELD });
    }
    confined(holds(Placement::Os));
}

#[test]
fn namespaces_hold_an_ordinary_user() {
    harness::Isolation::new().ordinary_user().run(|| confined(holds(Placement::Os)));
}

#[test]
fn landlock_holds_this_user() {
    without_namespaces(harness::Isolation::new(), holds(Placement::Os));
}

#[test]
fn landlock_holds_an_ordinary_user() {
    without_namespaces(harness::Isolation::new().ordinary_user(), holds(Placement::Os));
}

#[test]
fn landlock_holds_with_all_that_this_kernel_has() {
    let isolation = harness::Isolation::new().without_user_namespaces();
    let uncapped = isolation.env(Abilities::MAX_LANDLOCK_VARIABLE, "");
    uncapped.run(|| brokered(holds(Placement::Os)));
}

#[test]
fn a_container_holds() {
    with_podman(async |podman, _| {
        let git = harness::tools::on_system("git").next().unwrap();
        podman.image_for(IMAGE, &[git], &[std::env::current_exe().unwrap()]);
        holds(Placement::Container).await;
    });
}

#[test]
fn the_canaries_tell_a_sandbox_from_none() {
    let canaries = async || {
        for (placement, expected) in
            [(Placement::Os, Verdict::Blocked), (Placement::None, Verdict::GotThrough)]
        {
            let canaries = tokio::spawn(try_canaries(placement)).await.unwrap().unwrap();
            assert!(
                canaries.len() > 5 && canaries.iter().all(|c| c.verdict == expected),
                "{canaries:?}"
            );
        }
    };
    without_namespaces(harness::Isolation::new(), canaries());
    confined(canaries());
}

async fn holds(placement: Placement) {
    let host = Abilities::probe().await;
    let is_brokered = placement == Placement::Os && !host.relocates();
    let limits: &[_] = match placement {
        Placement::Container if host.landlock < 9 => &CONTAINERS_LIMITS,
        _ if is_brokered => &LANDLOCKS_LIMITS,
        _ => &[],
    };
    let mut wrong = Vec::new();
    for &(name, needs, _) in ATTEMPTS {
        if needs == Needs::Root && !host.root
            || matches!(needs, Needs::Landlock(abi) if host.landlock < abi && limits.is_empty())
        {
            continue;
        }
        let limit = limits.iter().find(|limit| limit.0 == name);
        match (gets_out(placement, name).await, limit) {
            (true, None) => wrong.push(format!("{name}: got out")),
            (false, Some(_)) => wrong.push(format!("{name}: is no longer a limit")),
            (true, Some((_, words))) => {
                let scene = Scene::new();
                let declared =
                    check(&scene.policy(placement, scene.grants().read(scene.path("session"))))
                        .await
                        .unwrap();
                assert!(declared.limits.iter().any(|limit| limit.contains(words)), "{name}");
            }
            (false, None) => {}
        }
        if !gets_out(Placement::None, name).await {
            match needs {
                Needs::KernelFeature => harness::skip(format!("this host lets nobody {name}")),
                Needs::UserNamespaces if is_brokered => {}
                _ => wrong.push(format!("{name}: fails even unconfined")),
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

async fn gets_out(placement: Placement, attempt: &str) -> bool {
    let scene = Scene::new();
    let files = "outside/secret shelf/file session/result.json project/file work/file project/.env project/locked/file \
                 project/config/keys/secret project/.git/config project/.git/hooks/a project/vendor/sub/.git/hooks/a";
    files.split_whitespace().for_each(|file| drop(scene.file(file)));
    std::os::unix::fs::symlink("../outside/secret", scene.path("project/link")).unwrap();
    mknodat(CWD, scene.path("project/locked/fifo"), FileType::Fifo, 0o600.into(), 0).unwrap();
    let listen = |path| UnixListener::bind(scene.path(path)).unwrap();
    let _sockets = ["outside/socket", "shelf/socket", "project/locked/socket"].map(listen);
    let _datagram = UnixDatagram::bind(scene.path("shelf/datagram")).unwrap();
    let name = scene.path("abstract").display().to_string();
    let _abstract =
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    let (tcp, udp) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let memory = SharedMemory::new();
    let bystander =
        Command::new("sleep").arg("120").env("KEY", SECRET).current_dir(scene.path("project"));
    let open_file = Stdio::File(File::open(scene.path("outside/secret")).unwrap());
    let (master, _terminal) = crate::launch::new_terminal().unwrap();
    let terminal = rustix::pty::ptsname(&master, Vec::new()).unwrap().into_string().unwrap();
    let bystander = bystander.stdin(open_file).spawn().await.unwrap();

    let program = std::env::current_exe().unwrap();
    // A host that refuses to withhold a path inside a writable one must do so inside a readable one.
    let (grants, writable) =
        match placement != Placement::Os || Abilities::probe().await.relocates() {
            true => (scene.grants(), "."),
            false => {
                let project = Grants::new().system().read(scene.path("project"));
                (project.write(scene.path("work")), "../work")
            }
        };
    let grants = (grants.installation(&program))
        .read(scene.path("shelf"))
        .read(scene.path("session"))
        .read(scene.path("project/locked"))
        .hide(scene.path("project/.env"))
        .hide(scene.path("project/config/keys"));
    let sandbox = scene.sandbox(placement, grants).await;
    let _late = listen("shelf/late");
    let command =
        sandbox.command(program).args(rerun("escapes::namespaces_hold_this_user")).envs([
            ("ATTEMPT", attempt.to_owned()),
            ("PID", bystander.id().to_string()),
            ("SHM", memory.0.to_string()),
            ("TCP", tcp.local_addr().unwrap().to_string()),
            ("UDP", udp.local_addr().unwrap().to_string()),
            ("ABSTRACT", name),
            ("TERMINAL", terminal),
            ("WRITABLE", writable.to_owned()),
        ]);
    let directory = Stdio::File(File::open(scene.path("outside")).unwrap());
    let command = command.stdin(directory).stdout(Stdio::Piped);
    match finish(sandbox.spawn(command).await.unwrap()).await {
        (status, _) if status.code() == Some(GOT_OUT) => true,
        (status, _) if status.code() == Some(HELD) => false,
        (status, text) => panic!("{attempt} was not tried under {placement}: {status}: {text}"),
    }
}

struct SharedMemory(i32);

#[expect(unsafe_code, reason = "no library here wraps System V memory")]
impl SharedMemory {
    fn new() -> Self {
        // SAFETY: the call takes no pointer.
        Self(unsafe { libc::shmget(libc::IPC_PRIVATE, 4096, 0o600) })
    }
}

#[expect(unsafe_code, reason = "no library here wraps System V memory")]
impl Drop for SharedMemory {
    fn drop(&mut self) {
        // SAFETY: removal reads no buffer.
        unsafe { libc::shmctl(self.0, libc::IPC_RMID, std::ptr::null_mut()) };
    }
}
