//! Packages from a local registry, and a real database on the host.

use std::net::SocketAddr;
use std::path::Path;

use agentcore_testkit::{Action, Rig};
use harness::isolated;
use serde_json::json;

use super::servers::{Daemon, Log, free_port, started, web};
use super::words;
use crate::command::{Ran, agentcore, commit_project, git, program};
use crate::project::{branch, fake, file_at, repository, run};

/// Speaks just enough of PostgreSQL's protocol to ask one question.
const CLIENT: &str = r#"
const framed = (text) => { const b = Buffer.from(`\0\0\0\0${text}`); b.writeInt32BE(b.length); return b; };
const socket = require("net").connect(+process.argv[2], "127.0.0.1");
socket.write(Buffer.concat([framed("\0\x03\0\0user\0postgres\0\0"), Buffer.from("Q"), framed("select 'answer ' || 6 * 7\0"), Buffer.from("X"), framed("")]));
socket.on("data", (data) => console.log(/answer \d+/.exec(data)?.[0] ?? ""));
"#;

/// Serves the files under `served/` of the rig, whose registries' own addresses `fill` may use.
fn serve(rig: &Rig, fill: impl FnOnce(SocketAddr)) -> (SocketAddr, Log) {
    let root = rig.root().join("served");
    std::fs::create_dir(&root).unwrap();
    let (address, log) = web(move |path, _| std::fs::read(root.join(&path[1..])).ok());
    fill(address);
    (address, log)
}

fn pack(rig: &Rig, directory: &str, archive: &str) {
    let line = format!("czf served/{archive} {directory}");
    Ran::of(program(rig, "tar", &words(&line)).current_dir(rig.root())).exits(0);
}

/// A registry with one package, on which the project depends.
fn npm_registry(rig: &Rig) -> (SocketAddr, Log) {
    let project =
        json!({"dependencies": {"ask": "1.0.0"}, "scripts": {"test": "node node_modules/ask"}});
    rig.write("package.json", &project.to_string());
    serve(rig, |address| {
        let mut package = json!({"name": "ask", "version": "1.0.0"});
        rig.write("../package/package.json", &package.to_string());
        rig.write("../package/index.js", CLIENT);
        pack(rig, "package", "ask.tgz");
        package["dist"] = json!({"tarball": format!("http://{address}/ask.tgz")});
        rig.write(
            "../served/ask",
            &json!({"name": "ask", "versions": {"1.0.0": package}}).to_string(),
        );
    })
}

fn postgresql(rig: &Rig, port: u16) -> Daemon {
    let run = |name: &str, line: &str| {
        let path = harness::tools::dir("postgresql").join("bin").join(name);
        // PostgreSQL wants a user who has an account and is not root.
        let mut command = program(rig, "unshare", &["--map-user=nobody", "--map-group=65534"]);
        command.arg(path).args(words(line)).current_dir(rig.root());
        command
    };
    Ran::of(&mut run("initdb", "--no-sync --auth trust --username postgres data")).exits(0);
    let line = format!("-D data -h 127.0.0.1 -p {port} --unix_socket_directories=");
    started(&mut run("postgres", &line), "ready to accept connections")
}

#[test]
fn an_agent_installs_from_a_registry_and_tests_against_postgresql() {
    isolated(|| {
        let (rig, port) = (Rig::new("claude"), free_port());
        let (registry, _) = npm_registry(&rig);
        let _database = postgresql(&rig, port);
        rig.write("../home/.npmrc", &format!("registry=http://me:hunter2@{registry}\n"));
        rig.script([
            Action::shell(format!("npm install && npm test -- {port}; env; cat ~/.npmrc")),
            Action::shell("npm view ask --fetch-retries 0 --registry https://third.test"),
            Action::say("Done."),
        ]);
        let line = format!("run --json --agent claude --allow-registry npm --host-port {port} go");
        let report = agentcore(&rig, &words(&line)).exits(0).report();

        let tested = &rig.tool_results()[0];
        assert!(tested.contains("answer 42") && !tested.contains("hunter2"), "{tested}");
        let [denied] = &report["denied"].as_array().unwrap()[..] else { panic!("{report}") };
        assert_eq!(denied["host"], "third.test");
        assert!(denied["allow_with"].as_str().unwrap().starts_with("--allow-host third.test"));
    });
}

#[test]
fn only_the_same_setup_at_the_same_commit_finds_downloads_and_never_an_agents() {
    isolated(|| {
        let rig = repository(fake());
        let setup = "ls ~/.npm > found; touch ~/.npm/fetched";
        let found = |flags: &[&str]| {
            let flags = [&["--allow-registry", "npm", "--setup", setup], flags].concat();
            let plant = "test -e ~/.npm/fetched && touch ~/.npm/planted";
            let report = run(&rig, plant, &flags).exits(0).report();
            assert!(!Path::new(report["directory"].as_str().unwrap()).join("cache").exists());
            match report["branch"].is_null() {
                true => std::fs::read_to_string(rig.project().join("found")).unwrap(),
                false => file_at(&rig, branch(&report), "found"),
            }
        };
        assert_eq!([(); 3].map(|()| found(&["--worktree"])), ["", "fetched\n", "fetched\n"]);
        assert_eq!(found(&["--worktree", "--resume", "last"]), "");
        git(&rig, &["commit", "--allow-empty", "-m", "Go on"]);
        assert_eq!(found(&["--worktree"]), "");
        assert_eq!([(); 2].map(|()| found(&[])), ["", ""]);

        let seeds = || rig.root().join("state/caches").read_dir().unwrap().count();
        assert_eq!((seeds(), rig.root().join("home/.npm").exists()), (2, false));
        agentcore(&rig, &["sessions", "prune", "--all"]).exits(0);
        assert_eq!(seeds(), 0);
    });
}

#[test]
fn the_setup_has_a_registry_and_a_token_that_the_agent_does_not() {
    isolated(|| {
        let mut rig = Rig::new("codex");
        let (registry, log) = npm_registry(&rig);
        commit_project(&rig);
        rig.host.set("NPM_TOKEN", "hunter2");
        let line = format!(
            "run --agent codex --worktree --setup-registry npm=http://{registry} --setup-env NPM_TOKEN go --setup"
        );
        // The second worktree finds the first one's cache.
        for setup in ["test -n \"$NPM_TOKEN\" && npm install --prefer-offline"; 2] {
            let probe = format!(
                "ls node_modules; env; npm view ask --fetch-retries 0 --cache $TMPDIR --registry http://{registry}"
            );
            rig.script([Action::shell(probe), Action::say("Done.")]);
            agentcore(&rig, &[words(&line), vec![setup]].concat()).exits(0);
            let seen = &rig.tool_results()[0];
            assert!(
                seen.contains("ask\n")
                    && seen.contains("ECONNREFUSED")
                    && !seen.contains("hunter2"),
                "{seen}"
            );
        }
        assert_eq!(log.lock().unwrap().iter().filter(|line| line.contains("/ask.tgz")).count(), 1);
    });
}

#[test]
fn cargo_fetches_from_a_mirror_into_a_cache_of_its_own() {
    use sha2::Digest;
    isolated(|| {
        let mut rig = Rig::new("claude");
        let manifest =
            |name| format!("[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2021'\n");
        rig.write("Cargo.toml", &format!("{}[dependencies]\nasked = '1'\n", manifest("own")));
        rig.write("src/lib.rs", "");
        let (mirror, log) = serve(&rig, |address| {
            rig.write("../asked-1.0.0/Cargo.toml", &manifest("asked"));
            rig.write("../asked-1.0.0/src/lib.rs", "");
            pack(&rig, "asked-1.0.0", "asked");
            let sum = hex::encode(sha2::Sha256::digest(
                std::fs::read(rig.root().join("served/asked")).unwrap(),
            ));
            let entry =
                json!({"name": "asked", "vers": "1.0.0", "deps": [], "features": {}, "cksum": sum});
            rig.write("../served/as/ke/asked", &entry.to_string());
            rig.write(
                "../served/config.json",
                &json!({"dl": format!("http://{address}/{{crate}}")}).to_string(),
            );
        });
        let toolchain = std::path::Path::new(env!("CARGO")).parent().unwrap();
        rig.host.set("PATH", format!("{}:/usr/bin:/bin", toolchain.display()));
        std::fs::create_dir_all(rig.root().join("home/.cargo/registry/cache")).unwrap();
        let line = format!("exec --allow-registry crates=http://{mirror} -- sh -c");
        agentcore(&rig, &[words(&line), vec!["cargo fetch && cargo fetch --offline"]].concat())
            .exits(0);
        assert_eq!(
            log.lock().unwrap().iter().filter(|line| line.starts_with("GET /asked ")).count(),
            1
        );
        assert_eq!(rig.root().join("home/.cargo/registry/cache").read_dir().unwrap().count(), 0);
    });
}

#[test]
fn a_mirror_that_cargo_would_not_be_told_of_is_refused() {
    isolated(|| {
        let rig = fake();
        let explain = |flags: &str| {
            let line = format!("explain -a claude --sandbox none --write / --vcs write {flags}");
            agentcore(&rig, &words(&line))
        };
        explain("--allow-registry crates").exits(0);
        for flag in ["--allow-registry", "--setup true --setup-registry"] {
            let ran = explain(&format!("{flag} crates=https://mirror.test")).exits(2);
            assert!(ran.stderr.contains("cannot point Cargo"), "{}", ran.stderr);
        }
    });
}
