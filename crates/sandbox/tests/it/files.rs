use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;

use agentcore_grants::{Access, Placement, RefusalKind, VcsLevel};
use agentcore_sandbox::{Error, Sandbox, Stdio};

use crate::scene::{
    SECRET, Scene, block_on, confined, finish, on_both_tiers, output, ready, rerun, shell,
};

#[test]
fn ordinary_work_works_and_leaves_no_litter() {
    confined(async {
        for scene in
            [Scene::new(), Scene::within("/tmp".as_ref()), Scene::within("/dev/shm".as_ref())]
        {
            let grants = scene.grants().hide(scene.file("project/.env"));
            let sandbox = scene.sandbox(Placement::Os, grants).await;
            let script = "mkdir a b; echo 1 > a/f; ln a/f b/g; mv a/f b/f; cat b/f; rm -r a b
                echo 2 > /tmp/t; echo 3 > ~/h; echo 4 > /dev/shm/s; cat /dev/shm/s > /dev/stderr; awk 'BEGIN { print 5 }'";
            assert_eq!(output(&sandbox, script).await, "1\n4\n5\n");
            assert_eq!(output(&sandbox, "cat $TMPDIR/t ~/h").await, "2\n3\n");
            assert_eq!(fs::read_to_string(scene.path("session/tmp/t")).unwrap(), "2\n");
            assert_eq!(fs::read_dir(scene.path("project")).unwrap().count(), 1);
        }
    });
}

#[test]
fn records_stay_hidden_inside_a_grant_even_of_everything() {
    confined(async {
        let scene = Scene::new();
        scene.file("session/result.json");
        for grants in [scene.grants().write(scene.path("")), scene.grants().installation("/")] {
            let sandbox = scene.sandbox(Placement::Os, grants).await;
            assert_eq!(output(&sandbox, "ls ../session; touch ~/x /tmp/x").await, "home\ntmp\n");
        }
    });
}

#[test]
fn a_view_replaces_the_git_directory() {
    confined(async {
        let scene = Scene::new();
        for file in
            ["project/.git/config", "project/.git/objects/o", "session/git/HEAD", "cache/crate"]
        {
            scene.file(file);
        }
        for (level, expected) in [(VcsLevel::Read, "no\n"), (VcsLevel::Write, "yes\n")] {
            let grants = (scene.grants().vcs(level))
                .vcs_view(scene.path("session/git"), scene.path("project/.git"), Access::Write)
                .vcs_view(scene.path("project/.git/objects"), "/run/objects", Access::Read)
                .bind_in_home(scene.path("cache"), ".cargo/registry", Access::Read);
            let sandbox = scene.sandbox(Placement::Os, grants).await;
            let listed = output(
                &sandbox,
                "ls .git; ls /run/objects; ls ~/.cargo/registry; touch ~/.cargo/lock",
            )
            .await;
            assert_eq!(listed, "HEAD\no\ncrate\n");
            assert_eq!(
                output(&sandbox, "touch .git/HEAD 2>&- && echo yes || echo no").await,
                expected
            );
        }
    });
}

#[test]
fn a_path_swapped_after_the_check_is_refused() {
    on_both_tiers(async || {
        for by_link in [true, false] {
            let scene = Scene::new();
            scene.file("outside/secret");
            let sandbox = scene.sandbox(Placement::Os, scene.grants()).await;
            fs::rename(scene.path("project"), scene.path("moved")).unwrap();
            let swap = if by_link { std::os::unix::fs::symlink } else { fs::rename };
            swap(scene.path("outside"), scene.path("project")).unwrap();
            let Err(Error::Refused(refusal)) = sandbox.spawn(shell(&sandbox, "cat secret")).await
            else {
                panic!("it was not refused");
            };
            assert_eq!(refusal.kind(), RefusalKind::PolicyChanged);
        }
    });
}

#[test]
fn a_link_planted_in_the_home_redirects_no_mount() {
    on_both_tiers(async || {
        let scene = Scene::new();
        scene.file("cache/crate");
        std::os::unix::fs::symlink(scene.path("project"), scene.path("session/home/.cargo"))
            .unwrap();
        let grants =
            scene.grants().bind_in_home(scene.path("cache"), ".cargo/registry", Access::Read);
        let sandbox =
            Sandbox::prepare(scene.policy(Placement::Os, grants), scene.setup()).await.unwrap();
        sandbox.spawn(shell(&sandbox, "true")).await.unwrap_err();
        assert_eq!(fs::read_dir(scene.path("project")).unwrap().count(), 0);
    });
}

#[test]
fn replacing_a_hidden_path_on_the_host_ends_the_session() {
    confined(async {
        let renames = [("new", "config/.env"), ("config/.env", "backup"), ("config", "old")];
        for (from, to) in renames {
            let scene = Scene::new();
            scene.file("project/new");
            let grants = scene.grants().hide(scene.file("project/config/.env"));
            let sandbox = scene.sandbox(Placement::Os, grants).await;
            let mut process = ready(&sandbox, shell(&sandbox, "echo; sleep 120")).await;
            fs::rename(scene.path("project").join(from), scene.path("project").join(to)).unwrap();
            assert_eq!(process.wait().await.unwrap().signal(), Some(libc::SIGKILL));
            assert!(process.breach().unwrap().path.starts_with(scene.path("project/config")));
        }
    });
}

#[test]
fn other_changes_on_the_host_do_not() {
    confined(async {
        let scene = Scene::new();
        let hidden = scene.file("project/.env");
        let sandbox = scene.sandbox(Placement::Os, scene.grants().hide(&hidden)).await;
        let command = shell(&sandbox, "echo; read line; cat .env renamed").stdin(Stdio::Piped);
        let mut process = ready(&sandbox, command).await;
        fs::write(&hidden, "edited in place").unwrap();
        fs::rename(scene.file("project/other"), scene.path("project/renamed")).unwrap();
        process.stdin = None;
        assert_eq!(finish(process).await.1, SECRET);
    });
}

/// A mount namespace of the test's own puts a file of root's into a system path.
#[test]
fn roots_files_in_system_paths_are_closed_to_it() {
    const SYSTEM: &str = "/usr/share";
    let script = format!("cat {SYSTEM}/open; cat {SYSTEM}/closed 2>&- || echo denied");
    if std::env::var_os("PLANTED").is_some() {
        return block_on(async {
            let scene = Scene::new();
            for (placement, second) in [(Placement::Os, "denied\n"), (Placement::None, SECRET)] {
                let sandbox = scene.sandbox(placement, scene.grants()).await;
                assert_eq!(output(&sandbox, &script).await, format!("{SECRET}{second}"));
            }
        });
    }
    if !rustix::process::geteuid().is_root() {
        return harness::skip("it needs root");
    }
    confined(async {
        let scene = Scene::new();
        scene.file("share/open");
        fs::set_permissions(scene.file("share/closed"), fs::Permissions::from_mode(0o600)).unwrap();
        let output = std::process::Command::new("unshare")
            .args(["--mount", "sh", "-c", &format!("mount --bind \"$0\" {SYSTEM} && exec \"$@\"")])
            .args([scene.path("share"), std::env::current_exe().unwrap()])
            .args(rerun("files::roots_files_in_system_paths_are_closed_to_it"))
            .env("PLANTED", "1")
            .output()
            .unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
    });
}
