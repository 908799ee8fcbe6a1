//! Each descendant holds one pipe, so its end shows that none is left.

use std::io::{BufRead, BufReader};
use std::os::fd::OwnedFd;
use std::time::Duration;

use agentcore_grants::Placement;
use agentcore_sandbox::{PipeReader, Process, Stdio};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::scene::{PATIENCE, Scene, block_on, finish, on_both_tiers, ready, rerun, shell};

const PLACEMENTS: [Placement; 2] = [Placement::Os, Placement::None];
/// Says `ready` once a child in a session of its own, and a grandchild whose parent has gone, both run.
const RUNAWAYS: &str = "
    trap '' TERM HUP; exec 3>&1
    a=$(setsid sh -c 'echo; exec sleep 120 >&3' &)
    b=$( (env -i setsid sh -c 'echo; exec sleep 120 >&3' &) &)
    echo ready; read line";

async fn start(scene: &Scene, placement: Placement) -> Process {
    let sandbox = scene.sandbox(placement, scene.grants()).await;
    ready(&sandbox, shell(&sandbox, RUNAWAYS).stdin(Stdio::Piped)).await
}

async fn assert_ends(mut pipe: PipeReader, case: &str) {
    let end = tokio::time::timeout(PATIENCE, pipe.read_to_end(&mut Vec::new())).await;
    assert!(end.is_ok(), "a process survived {case}");
}

#[test]
fn none_survives_success_a_stop_or_a_drop() {
    on_both_tiers(async || {
        for placement in PLACEMENTS {
            let scene = Scene::new();
            let mut process = start(&scene, placement).await;
            process.stdin.take().unwrap().write_all(b"\n").await.unwrap();
            assert!(finish(process).await.0.success());

            let mut process = start(&scene, placement).await;
            assert!(!process.stop(Duration::from_millis(10)).await.unwrap().success());
            assert_ends(process.stdout.take().unwrap(), "a stop").await;

            let mut process = start(&scene, placement).await;
            let (_input, pipe) = (process.stdin.take(), process.stdout.take().unwrap());
            drop(process);
            assert_ends(pipe, "a drop").await;
        }
    });
}

#[test]
fn none_survives_a_killed_supervisor() {
    if let Ok(placement) = std::env::var("SUPERVISE") {
        return block_on(async {
            let root = std::path::PathBuf::from(std::env::var("SCENE").unwrap());
            let scene = Scene::within(&root);
            let sandbox = scene.sandbox(placement.parse().unwrap(), scene.grants()).await;
            let command = shell(&sandbox, RUNAWAYS).inherit_stdio();
            sandbox.spawn(command).await.unwrap().wait().await.unwrap();
        });
    }
    on_both_tiers(async || {
        for placement in PLACEMENTS {
            let scene = Scene::new();
            let mut supervisor = std::process::Command::new(std::env::current_exe().unwrap())
                .args(rerun("survivors::none_survives_a_killed_supervisor"))
                .env("SUPERVISE", placement.as_str())
                .env("SCENE", scene.path(""))
                .stdin(std::process::Stdio::piped())
                .stdout(std::process::Stdio::piped())
                .spawn()
                .unwrap();
            let (_input, mut pipe) = (supervisor.stdin.take(), supervisor.stdout.take().unwrap());
            assert!(BufReader::new(&mut pipe).lines().any(|line| line.unwrap().ends_with("ready")));
            supervisor.kill().unwrap();
            supervisor.wait().unwrap();
            let pipe = PipeReader::from_owned_fd(OwnedFd::from(pipe)).unwrap();
            assert_ends(pipe, "SIGKILL of the supervisor").await;
        }
    });
}

#[test]
fn a_session_outlives_the_thread_that_started_it() {
    on_both_tiers(async || {
        for placement in PLACEMENTS {
            let (runtime, (done, started)) =
                (tokio::runtime::Handle::current(), tokio::sync::oneshot::channel());
            let thread = std::thread::spawn(move || {
                let scene = Scene::new();
                let process = runtime.block_on(start(&scene, placement));
                done.send((scene, process)).ok().unwrap();
            });
            let (_scene, mut process) = started.await.unwrap();
            thread.join().unwrap();
            process.stdin.take().unwrap().write_all(b"\n").await.unwrap();
            assert!(finish(process).await.0.success());
        }
    });
}
