//! The placement `container`, on a real Podman and an image that has no glibc.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixListener;
use std::os::unix::process::CommandExt;

use agentcore_grants::{Ask, BoxOptions, Environment, Grants, Placement, Policy, RefusalKind};
use agentcore_sandbox::{Abilities, Error, Sandbox, Signal, Socket, Stdio, check, find_boxes};
use harness::Podman;
use tokio::io::AsyncWriteExt;

use crate::scene::{PATIENCE, Scene, block_on, finish, output, ready, rerun, shell};

pub(crate) fn with_podman(test: impl AsyncFnOnce(Podman, Scene)) {
    harness::isolated(|| {
        let Some(podman) = Podman::new() else { return };
        block_on(test(podman, Scene::new()));
    });
}

pub(crate) fn image(name: &str) -> BoxOptions {
    let mut options = BoxOptions::default();
    (options.image, options.engine) = (Some(name.into()), Some("podman".into()));
    options
}

fn policy(scene: &Scene, grants: Grants, options: BoxOptions) -> Policy {
    let mut ask = Ask::new(scene.path("project")).placement(Placement::Container);
    ask.box_options = options;
    grants.verify(&ask, &Environment::new()).unwrap()
}

async fn prepare(scene: &Scene, grants: Grants, options: BoxOptions) -> Sandbox {
    Sandbox::prepare(policy(scene, grants, options), scene.setup()).await.unwrap()
}

/// Only Podman, so that no other engine of this machine is asked anything.
fn pinned_tools() -> Environment {
    let only_podman = std::env::temp_dir().join("only-podman");
    if fs::create_dir(&only_podman).is_ok() {
        symlink(harness::tools::program("podman"), only_podman.join("podman")).unwrap();
    }
    Environment::from_iter([("PATH", only_podman)])
}

async fn until_none_is_left(podman: &Podman) {
    let gone = async {
        while !podman.containers().is_empty() {
            tokio::task::yield_now().await;
        }
    };
    tokio::time::timeout(PATIENCE, gone).await.expect("the container stays");
}

fn refusal(error: Error) -> (RefusalKind, String) {
    let Error::Refused(refusal) = error else { panic!("{error}") };
    (refusal.kind(), refusal.to_string())
}

/// Makes this test's Podman answer Landlock's calls as an engine does that has not heard of them.
fn withhold_landlock() {
    let profile = r#"{"defaultAction": "SCMP_ACT_ALLOW", "syscalls":
        [{"names": ["landlock_create_ruleset"], "action": "SCMP_ACT_ERRNO", "errnoRet": 38}]}"#;
    fs::write("/etc/containers/seccomp.json", profile).unwrap();
}

#[test]
fn guarding_sockets_spares_writable_paths_and_an_engine_that_cannot_is_refused() {
    if let Ok(socket) = std::env::var("SOCKET") {
        std::os::unix::net::UnixStream::connect(socket).unwrap();
        fs::create_dir("inner").unwrap();
        return fs::rename("file", "inner/file").unwrap();
    }
    with_podman(async |podman, scene| {
        if Abilities::probe().await.landlock < 9 {
            return harness::skip("this kernel's Landlock does not guard sockets");
        }
        let program = std::env::current_exe().unwrap();
        let name = podman.image_for("guest", &[], std::slice::from_ref(&program));
        scene.file("project/file");
        let sandbox = prepare(&scene, scene.grants().installation(&program), image(&name)).await;
        let _socket = UnixListener::bind(scene.path("project/socket")).unwrap();
        let test = "container::guarding_sockets_spares_writable_paths_and_an_engine_that_cannot_is_refused";
        let command = || {
            let command = sandbox.command(&program).args(rerun(test));
            command.env("SOCKET", "socket").stdout(Stdio::Piped)
        };
        let (status, text) = finish(sandbox.spawn(command()).await.unwrap()).await;
        assert!(status.success() && scene.path("project/inner/file").exists(), "{text}");

        withhold_landlock();
        let (_, cause) = refusal(sandbox.spawn(command()).await.unwrap_err());
        assert!(cause.contains("Landlock"), "{cause}");
    });
}

#[test]
fn without_the_right_for_sockets_a_container_runs_and_declares_the_limit() {
    harness::Isolation::new().env(Abilities::MAX_LANDLOCK_VARIABLE, "8").run(|| {
        let Some(podman) = Podman::new() else { return };
        withhold_landlock();
        let (scene, name) = (Scene::new(), podman.busybox_image());
        block_on(async {
            let declared = check(&policy(&scene, scene.grants(), image(&name))).await.unwrap();
            assert!(declared.limits.iter().any(|limit| limit.starts_with("A socket")));
            let sandbox = prepare(&scene, scene.grants(), image(&name)).await;
            let command = sandbox.command("true").stdout(Stdio::Piped);
            assert!(finish(sandbox.spawn(command).await.unwrap()).await.0.success());
        });
    });
}

#[test]
fn a_container_sees_its_grants_under_each_name_and_not_the_images_git() {
    with_podman(async |podman, scene| {
        let git = harness::tools::on_system("git").next().unwrap();
        let name = podman.image("git", &[git]);
        for file in ["project/.env", "project/a b=c/keys/x", "shelf/file", "outside/file"] {
            scene.file(file);
        }
        symlink("shelf", scene.path("alias")).unwrap();
        fs::create_dir(scene.path("shelf/mounted")).unwrap();
        let mount = std::process::Command::new("mount")
            .args(["-n", "-t", "tmpfs", "tmpfs"])
            .arg(scene.path("shelf/mounted"))
            .status();
        assert!(mount.unwrap().success());
        let grants = scene.grants().read(scene.path("alias")).hide(scene.path("project/.env"));
        let sandbox =
            prepare(&scene, grants.hide(scene.path("project/a b=c/keys")), image(&name)).await;
        let script = "echo made > made; echo h > ~/h; echo t > /tmp/t; cat ../shelf/file ../alias/file .env; ls a*/keys
            for path in ../outside/file ../alias/new ../shelf/mounted/new /new; do touch $path 2>/dev/null && echo wrote $path; done
            /usr/bin/git --version || echo $?";
        assert_eq!(
            output(&sandbox, script).await,
            "secret\nsecret\ngit: version control is not granted to this session\n126\n"
        );
        for file in ["project/made", "session/home/h", "session/tmp/t"] {
            assert!(scene.path(file).exists(), "{file}");
        }
        rustix::mount::unmount(scene.path("shelf/mounted"), rustix::mount::UnmountFlags::DETACH)
            .unwrap();

        let sandbox =
            prepare(&scene, scene.grants().vcs(agentcore_grants::VcsLevel::Read), image(&name))
                .await;
        assert!(output(&sandbox, "git --version").await.starts_with("git version"));
    });
}

#[test]
fn ports_are_relayed_and_secrets_pass_by_the_engine_in_an_image_without_glibc() {
    with_podman(async |podman, scene| {
        let policy = policy(&scene, scene.grants().host_port(80), image(&podman.busybox_image()));
        let mut sandbox = Sandbox::prepare(policy, scene.setup().listeners(1)).await.unwrap();
        let listeners: Vec<_> =
            sandbox.take_listeners().into_iter().chain(sandbox.take_host_ports()).collect();
        let own_port = listeners[0].address.port();
        for listener in listeners {
            let Socket::Unix(socket) = listener.socket else { panic!("{listener:?}") };
            socket.set_nonblocking(false).unwrap();
            std::thread::spawn(move || {
                let (mut stream, mut asked) = (socket.accept().unwrap().0, Vec::new());
                stream.read_to_end(&mut asked).unwrap();
                writeln!(stream, "{} got {}", listener.address.port(), asked.len()).unwrap();
            });
        }
        let script = format!(
            "echo; read -r line; echo \"$line $KEY\"; ls /sys/class/net; echo hi | nc localhost 80
             head -c 3000000 /dev/zero | nc 127.0.0.1 {own_port}; cat /proc/1/environ 2>/dev/null; exit 7"
        );
        let command = shell(&sandbox, &script).env("KEY", "hunter2\nmore").stdin(Stdio::Piped);
        let mut process = ready(&sandbox, command).await;

        let client = ["cmdline", "environ"]
            .map(|file| fs::read(format!("/proc/{}/{file}", process.id())).unwrap());
        let inspected = podman.run(&["inspect", &podman.containers()[0]]);
        assert!(inspected.contains(sandbox.image().unwrap().trim_start_matches("sha256:")));
        assert!(!(inspected + &String::from_utf8_lossy(&client.concat())).contains("hunter2"));

        process.stdin.take().unwrap().write_all(b"typed\n").await.unwrap();
        let (status, text) = finish(process).await;
        let expected = format!("typed hunter2\nmore\nlo\n80 got 3\n{own_port} got 3000000\n");
        assert_eq!((status.code(), text), (Some(7), expected));
    });
}

#[test]
fn limits_are_in_force_or_refused() {
    with_podman(async |podman, scene| {
        let mut options = image(&podman.busybox_image());
        (options.cpus, options.memory, options.pids) = (Some(1), Some("64m".into()), Some(20));
        let sandbox = prepare(&scene, scene.grants(), options.clone()).await;
        let script = "cd /sys/fs/cgroup; cat cpu.max memory.max pids.max cpu/cpu.cfs_quota_us \
                      memory/memory.limit_in_bytes pids/pids.max 2>/dev/null | cut -d' ' -f1";
        assert_eq!(output(&sandbox, script).await, "100000\n67108864\n20\n");

        // As an engine with no control groups to give would.
        let lax = scene.path("lax-podman");
        fs::write(&lax, "#!/bin/sh\nfor a; do shift; case $a in --memory*) ;; *) set -- \"$@\" \"$a\";; esac; done\nexec podman \"$@\"").unwrap();
        fs::set_permissions(&lax, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
        options.engine = Some(lax.display().to_string());
        let sandbox = prepare(&scene, scene.grants(), options).await;
        let (kind, cause) = refusal(sandbox.spawn(shell(&sandbox, "touch ran")).await.unwrap_err());
        assert!(kind == RefusalKind::Unsupported && cause.contains("`memory`"), "{cause}");
        assert!(!scene.path("project/ran").exists());
    });
}

#[test]
fn every_ending_removes_the_container() {
    with_podman(async |podman, scene| {
        let hidden = scene.file("project/.env");
        let sandbox =
            prepare(&scene, scene.grants().hide(&hidden), image(&podman.busybox_image())).await;
        let start = async || {
            let script = "trap 'exit 3' TERM; setsid sleep 600 & echo; while :; do sleep 1; done";
            ready(&sandbox, shell(&sandbox, script)).await
        };
        let none = [""; 0];

        let mut process = start().await;
        process.signal(Signal::Terminate);
        assert_eq!(process.wait().await.unwrap().code(), Some(3));
        assert_eq!(podman.containers(), none);

        let mut process = start().await;
        process.kill();
        process.wait().await.unwrap();
        assert_eq!(podman.containers(), none);

        let (_, cause) = refusal(sandbox.spawn(sandbox.command("absent")).await.unwrap_err());
        assert!(cause.contains("has no \"absent\""), "{cause}");
        let lost = sandbox.command("true").current_dir("/nowhere").stderr(Stdio::Piped);
        let error = sandbox.spawn(lost).await.unwrap_err().to_string();
        assert!(error.contains("/nowhere"), "{error}");
        assert_eq!(podman.containers(), none);

        drop(start().await);
        until_none_is_left(&podman).await;

        let mut process = start().await;
        fs::rename(scene.file("project/saved"), &hidden).unwrap();
        process.wait().await.unwrap();
        assert_eq!(process.breach().map(|breach| breach.path), Some(hidden));
        assert_eq!(podman.containers(), none);

        drop((process, sandbox));
        assert_eq!(
            fs::read_dir(scene.path("session")).unwrap().count(),
            2,
            "only home and tmp stay"
        );
    });
}

#[test]
fn a_moved_tag_changes_nothing_and_a_swapped_directory_is_refused() {
    with_podman(async |podman, scene| {
        let name = podman.busybox_image();
        scene.file("shelf/file");
        let sandbox = prepare(&scene, scene.grants().read(scene.path("shelf")), image(&name)).await;
        let other = podman.image("other", &[harness::tools::program("busybox")]);
        podman.run(&["tag", &other, &name]);
        assert_eq!(
            output(&sandbox, "ls /usr/bin/busybox 2>/dev/null || echo pinned").await,
            "pinned\n"
        );

        fs::rename(scene.path("shelf"), scene.path("moved")).unwrap();
        scene.file("shelf/other");
        let (kind, cause) = refusal(sandbox.spawn(sandbox.command("true")).await.unwrap_err());
        assert!(kind == RefusalKind::PolicyChanged && cause.contains("shelf"), "{cause}");
    });
}

#[test]
fn a_killed_supervisor_leaves_no_container() {
    const TEST: &str = "container::a_killed_supervisor_leaves_no_container";
    if let Ok(name) = std::env::var("SUPERVISE") {
        return block_on(async {
            let scene = Scene::within(&std::env::temp_dir());
            let sandbox = prepare(&scene, scene.grants(), image(&name)).await;
            let _process =
                ready(&sandbox, shell(&sandbox, "setsid sleep 600 & echo; sleep 600")).await;
            writeln!(std::io::stdout(), "\nat {}", scene.path("").display()).unwrap();
            std::future::pending().await
        });
    }
    with_podman(async |podman, _| {
        let mut supervisor = std::process::Command::new(std::env::current_exe().unwrap());
        supervisor.args(rerun(TEST)).env("SUPERVISE", podman.busybox_image()).process_group(0);
        let mut supervisor = supervisor.stdout(std::process::Stdio::piped()).spawn().unwrap();
        let mut lines =
            BufReader::new(supervisor.stdout.take().unwrap()).lines().map(Result::unwrap);
        let sessions = lines.find_map(|line| line.strip_prefix("at ").map(str::to_owned)).unwrap();
        let found = find_boxes(sessions.as_ref(), &pinned_tools()).await;
        assert_eq!(found.iter().map(|found| found.is_orphan).collect::<Vec<_>>(), [false]);

        let group = rustix::process::Pid::from_child(&supervisor);
        rustix::process::kill_process_group(group, rustix::process::Signal::KILL).unwrap();
        supervisor.wait().unwrap();
        until_none_is_left(&podman).await;
    });
}

#[test]
fn orphans_are_found_by_label_and_only_among_these_sessions() {
    with_podman(async |podman, scene| {
        let name = podman.busybox_image();
        for (container, stage) in [("ours", "sessions/a/box-1"), ("theirs", "sessions-2/a/box-1")] {
            fs::create_dir_all(scene.path(stage)).unwrap();
            let label = format!("--label=agentcore.box={}", scene.path(stage).display());
            podman.run(&["create", "--network=none", "--name", container, &label, &name, "true"]);
        }
        let found = find_boxes(&scene.path("sessions"), &pinned_tools()).await;
        let [orphan] = found.as_slice() else { panic!("{found:?}") };
        assert_eq!(
            (&*orphan.name, &orphan.session, orphan.is_orphan),
            ("ours", &scene.path("sessions/a"), true)
        );
        orphan.remove().await.unwrap();
        orphan.remove().await.unwrap();
        assert_eq!(podman.containers(), ["theirs"]);
        assert!(find_boxes("".as_ref(), &pinned_tools()).await.is_empty());
    });
}

#[test]
fn a_container_use_environment_is_built_once_and_the_session_cannot_change_it() {
    with_podman(async |podman, scene| {
        let file = scene.file("project/.container-use/environment.json");
        let base = podman.busybox_image();
        let define = |command: &str| {
            let text = serde_json::json!({"base_image": base, "env": ["WORD=$a \"b\""], "setup_commands": [command]});
            fs::write(&file, text.to_string()).unwrap();
        };
        let mut options = image("");
        (options.image, options.container_use) = (None, Some(".".into()));

        define("echo \"$WORD\" > /built");
        let sandbox = prepare(&scene, scene.grants(), options.clone()).await;
        let script = "cat /built; echo \"$WORD\"; touch .container-use/environment.json 2>/dev/null || echo kept";
        assert_eq!(output(&sandbox, script).await, "$a \"b\"\n$a \"b\"\nkept\n");
        assert_eq!(prepare(&scene, scene.grants(), options.clone()).await.image(), sandbox.image());

        define("echo no such $((6 * 7)); false");
        let failed = Sandbox::prepare(policy(&scene, scene.grants(), options), scene.setup()).await;
        let error = failed.unwrap_err().to_string();
        assert!(error.contains("no such 42"), "{error}");
    });
}
