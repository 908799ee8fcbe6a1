//! The worker's image, with no registry in reach. One test has the real Podman and Codex, with bases made on the
//! spot and a stand-in for `npm`. The other has the real `npm`, with a stand-in for a package.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use agentcore_testkit::{Action, Rig};
use harness::{Podman, tools};
use serde_json::{Value, json};

use super::wire::Wire;
use super::worker::Site;
use super::{AGENTCORE, fail, succeed, text};

#[test]
fn the_image_builds_on_a_local_base_and_passes_the_check_with_no_network() {
    harness::isolated(|| {
        let Some(podman) = Podman::new() else { return };
        let scratch = std::env::current_dir().unwrap();
        let npm = scratch.join("npm");
        let script = "#!/bin/sh\n[ \"$8\" = @openai/codex@latest ] && mkdir -p \"$7\" && cp -a /pinned/node_modules \"$7\"\n";
        std::fs::write(&npm, script)
            .and_then(|()| std::fs::set_permissions(&npm, PermissionsExt::from_mode(0o755)))
            .unwrap();
        let node = podman.image("node", &[npm, AGENTCORE.into()]);
        // A test's build of agentcore is not static, and these bring the libraries that it needs.
        let compiler = scratch.join("cc");
        std::fs::copy(std::env::current_exe().unwrap(), &compiler).unwrap();
        let task = podman.image("task", &[compiler, PathBuf::from("/usr/bin/awk")]);

        let temporary = scratch.with_file_name("image-tmp");
        std::fs::create_dir(&temporary).unwrap();

        let mut build = podman.command();
        build.args([
            "build",
            "--quiet",
            "--network=none",
            "--layers=false",
            "--tag=worker",
            "--build-arg=AGENT=codex",
        ]);
        for (name, image) in [
            ("TASK_IMAGE", &task),
            ("NODE_IMAGE", &node),
            ("RUST_IMAGE", &node),
            ("BINARY_IMAGE", &node),
        ] {
            build.arg(format!("--build-arg={name}={image}"));
        }
        build.arg(format!("--volume={}:/pinned:ro", text(&tools::dir("codex"))));
        build.arg(format!("--volume={}:/tmp", text(&temporary)));
        succeed(
            build
                .arg("--file")
                .arg(harness::workspace_root().join("crates/worker/Dockerfile"))
                .arg(&scratch),
        );

        let run = ["run", "--rm", "--network=none", "--tmpfs=/tmp"];
        let checked: Value = serde_json::from_str(&succeed(
            podman.command().args(run).args(["worker", "worker", "check"]),
        ))
        .unwrap();
        assert_eq!(
            (&checked["agent"], &checked["tested"]),
            (&"codex".into(), &true.into()),
            "{checked}"
        );
        let other = ["--env=AGENTCORE_HARNESS_AGENT=claude", "worker", "worker", "check"];
        assert!(fail(podman.command().args(run).args(other), 1).contains("and codex is installed"));

        let survey = "echo $PATH; find /bin /usr/bin /lib -type f | sort | xargs md5sum; command -v node npm codex; true";
        let [before, after] = [task.as_str(), "worker"].map(|image| {
            succeed(podman.command().args(run).args(["--entrypoint=sh", image, "-c", survey]))
        });
        assert_eq!(before, after);
        serves_and_archives(&podman);
    });
}

/// The host's network is here the isolation's loopback, on which the scripted model listens.
fn serves_and_archives(podman: &Podman) {
    let rig = Rig::new("codex");
    let state = rig.root().join("worker");
    std::fs::create_dir(&state).unwrap();
    let mut run = super::in_rig(podman.command(), &rig);
    run.args(["run", "--name=ada", "--network=host", "--env=TMPDIR=/dev/shm", "--env=OPENAI_*"]);
    run.arg(format!("--volume={}:/var/lib/agentcore", text(&state)));
    let mut container = run.args(["worker", "worker", "--set=sandbox=none"]).spawn().unwrap();
    let socket = state.join("acp.sock");
    super::wait_until(|| socket.exists() || container.try_wait().unwrap().is_some());

    let mut wire = Wire::connect(&socket);
    let session = wire.new_session("/work".as_ref());
    rig.script([Action::shell("id -u > who"), Action::say("Done.")]);
    wire.complete(&session, "Say who you are.");
    podman.run(&["kill", "--signal=TERM", "ada"]);
    assert!(container.wait().unwrap().success());
    succeed(&mut super::agentcore(&rig, &["archive", "restore", text(&state), "restored"]));
    assert_eq!(rig.read("restored/work/who"), "10000\n");
}

#[test]
fn latest_is_resolved_once_and_the_harness_gets_a_node_of_its_own() {
    harness::isolated(|| {
        let site = Site::real("native");
        let (rig, root) = (&site.rig, site.rig.root());
        let package =
            json!({"name": "@google/gemini-cli", "version": "7.8.9", "bin": {"gemini": "cli.js"}});
        rig.write(root.join("package/package.json"), &package.to_string());
        rig.write(
            root.join("package/cli.js"),
            "#!/usr/bin/env node\nconsole.log(require('./package.json').version)",
        );
        let tarball = std::process::Command::new("tar")
            .args(["-cz", "package"])
            .current_dir(root)
            .output()
            .unwrap()
            .stdout;
        let (registry, _) = super::http_server(move |address, request| {
            let mut package = package.clone();
            package["dist"] = json!({"tarball": format!("{address}/package.tgz")});
            let listing = json!({"name": package["name"], "dist-tags": {"latest": "7.8.9"}, "versions": {"7.8.9": package}});
            if request.contains(".tgz") { tarball.clone() } else { listing.to_string().into() }
        });
        // The pinned Node needs the libraries beside it, and an image's does not.
        let node = rig.write(
            root.join("stage/node"),
            &format!("#!/bin/sh\nexec {:?} \"$@\"", tools::program("node")),
        );
        std::fs::set_permissions(node, PermissionsExt::from_mode(0o755)).unwrap();
        std::os::unix::fs::symlink(tools::program("npm"), root.join("stage/npm")).unwrap();
        let install = |version: &str| {
            let mut install = site.command(&["install", "gemini", version, "--prefix", "../opt"]);
            install
                .env("npm_config_registry", &registry)
                .env("PATH", format!("{}/stage:/usr/bin:/bin", text(root)));
            install
        };
        assert!(fail(&mut install("1.0.0"), 2).contains("npm could not install"));
        assert!(succeed(&mut install("latest")).contains("7.8.9"));
        assert!(fail(&mut install("latest"), 2).contains("already holds gemini 7.8.9"));

        let check = || site.command(&["check", "--set", "harness.agent=gemini"]);
        let checked: Value =
            serde_json::from_str(&succeed(check().env("PATH", "/nowhere"))).unwrap();
        assert_eq!(checked["version"], "7.8.9");
        assert_eq!(
            format!("v{}\n", checked["node"].as_str().unwrap()),
            succeed(std::process::Command::new("node").arg("-v"))
        );
        rig.write(root.join("opt/node/bin/node"), "#!/bin/sh\nexit 1");
        assert!(fail(&mut check(), 1).contains("node does not run"));
    });
}
