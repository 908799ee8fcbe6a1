//! The placement `sbx`, against a stand-in that records its command lines. No real Docker Sandbox runs here.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::sync::Arc;

use agentcore_grants::{Ask, BoxOptions, Environment, Grants, Placement, Policy, VcsLevel};
use agentcore_sandbox::{Sandbox, Setup, Slot, check_sbx, find_boxes};

use crate::scene::{PATIENCE, Scene, block_on, finish, output, rerun, shell};

struct Fake(Scene);

impl Fake {
    fn new() -> Self {
        Self::within(&std::env::temp_dir())
    }

    fn within(parent: &Path) -> Self {
        let scene = Scene::within(parent);
        fs::create_dir(scene.path("bin")).unwrap();
        for name in ["sbx", "docker"] {
            symlink(harness::fixture("sandbox/fake-sbx"), scene.path("bin").join(name)).unwrap();
        }
        Self(scene)
    }

    fn host(&self) -> Environment {
        Environment::from_iter([("PATH", self.0.path("bin")), ("ANTHROPIC_API_KEY", "key".into())])
    }

    fn policy(&self, grants: Grants, options: BoxOptions) -> Policy {
        let mut ask = Ask::new(self.0.path("project")).placement(Placement::Sbx);
        (ask.agent, ask.box_options) = ("codex".into(), options);
        grants.verify(&ask, &Environment::new()).unwrap()
    }

    fn setup(&self) -> Setup {
        let path = |name| self.0.path(name);
        Setup::new(path("session/home"), path("session/tmp"))
            .owner(path("session"))
            .host(self.host())
    }

    /// Makes the commands that start with these words fail.
    fn fail(&self, words: &str) {
        fs::write(self.0.path("bin/failing"), words).unwrap();
    }

    /// The command lines so far, less what differs from run to run.
    fn calls(&self) -> Vec<String> {
        let log = fs::read_to_string(self.0.path("bin/calls")).unwrap_or_default();
        let log = log.replace(&self.0.path("").display().to_string(), "");
        let plain = |word: &str| match word.split_once("/box-") {
            _ if word.starts_with("agentcore-") => "NAME".to_owned(),
            Some((session, rest)) => format!("{session}/box{}", &rest[6..]),
            None => word.to_owned(),
        };
        log.lines().map(|line| line.split(' ').map(plain).collect::<Vec<_>>().join(" ")).collect()
    }
}

async fn until_removed(session: &Path) {
    let is_stage = |entry: fs::DirEntry| entry.file_name().to_string_lossy().starts_with("box-");
    let gone = async {
        while fs::read_dir(session).unwrap().flatten().any(is_stage) {
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(PATIENCE, gone).await.expect("the sandbox stays");
}

#[test]
fn a_sandbox_is_created_opened_used_and_torn_down() {
    block_on(async {
        let fake = Fake::new();
        fake.0.file("shelf/file");
        let grants = fake
            .0
            .grants()
            .read(fake.0.path("shelf"))
            .host_port(5432)
            .host("*.example.com".parse().unwrap());
        let mut options = BoxOptions::default();
        (options.template, options.cpus, options.memory) =
            (Some("ours:1".into()), Some(2), Some("4g".into()));
        let mut sandbox = Sandbox::prepare(fake.policy(grants, options), fake.setup().listeners(1))
            .await
            .unwrap();
        let port = sandbox.take_listeners()[0].address.port();
        assert_eq!(sandbox.supervisor_host(), "host.docker.internal");

        let script =
            "echo \"$KEY ${ANTHROPIC_API_KEY-none} $(pwd)\"; env | grep -c AGENTCORE; git 2>&1";
        let process = sandbox.spawn(shell(&sandbox, script).env("KEY", "hunter2")).await.unwrap();
        drop(sandbox);
        let (status, text) = finish(process).await;
        let project = fake.0.path("project");
        let expected = format!(
            "hunter2 none {}\n0\ngit: version control is not granted to this session\n",
            project.display()
        );
        assert_eq!((status.code(), text), (Some(126), expected));

        let mut rules =
            ["*.example.com".to_owned(), "localhost:5432".into(), format!("localhost:{port}")];
        rules.sort();
        let mut expected = vec![
            "create --no-progress --name NAME --skills off --template ours:1 --cpus 2 --memory 4g codex \
             project session/box/bin:ro session/home session/tmp shelf:ro"
                .to_owned(),
        ];
        expected
            .extend(rules.iter().map(|rule| format!("policy allow network --sandbox NAME {rule}")));
        expected.extend(
            rules
                .iter()
                .map(|rule| format!("policy rm network --sandbox NAME --resource {rule} --force")),
        );
        expected.push("rm --force NAME".into());
        let mut calls = fake.calls();
        let exec = calls.remove(4);
        assert_eq!(calls, expected);
        assert!(
            exec.starts_with("exec --interactive --workdir project --env AGENTCORE_VALUE_0 "),
            "{exec}"
        );
        assert!(!exec.contains("hunter2"), "{exec}");
        assert_eq!(
            fs::read_dir(fake.0.path("session")).unwrap().count(),
            2,
            "only home and tmp stay"
        );
    });
}

#[test]
fn a_working_directory_that_cannot_lead_gives_way_to_an_empty_one() {
    block_on(async {
        let fake = Fake::new();
        let grants = Grants::new().read(fake.0.path("project")).vcs(VcsLevel::Read);
        drop(
            Sandbox::prepare(fake.policy(grants, BoxOptions::default()), fake.setup())
                .await
                .unwrap(),
        );
        until_removed(&fake.0.path("session")).await;
        let create = "create --no-progress --name NAME --skills off codex session/box/first/empty project:ro session/home session/tmp";
        assert_eq!(fake.calls(), [create, "rm --force NAME"]);
    });
}

#[test]
fn an_empty_repository_is_mounted_writable_with_no_vcs_grant() {
    block_on(async {
        let fake = Fake::new();
        let init = std::process::Command::new("git")
            .args(["init", "--quiet", "--template="])
            .env_clear()
            .arg(fake.0.path("project"))
            .status();
        assert!(init.unwrap().success());
        let grants = Grants::new().empty_repository(fake.0.path("project"));
        drop(
            Sandbox::prepare(fake.policy(grants, BoxOptions::default()), fake.setup())
                .await
                .unwrap(),
        );
        until_removed(&fake.0.path("session")).await;
        assert!(
            fake.calls()[0].contains(" codex project session/box/bin:ro "),
            "{:?}",
            fake.calls()
        );
    });
}

#[test]
fn a_failed_step_is_reported_after_the_teardown() {
    block_on(async {
        for (failing, last_but_one) in [("create", "create"), ("policy allow", "policy rm")] {
            let fake = Fake::new();
            fake.fail(failing);
            let policy = fake.policy(fake.0.grants().host_port(5432), BoxOptions::default());
            let error = Sandbox::prepare(policy, fake.setup()).await.unwrap_err().to_string();
            assert!(error.ends_with("told to fail"), "{error}");
            let calls = fake.calls();
            assert!(
                matches!(&calls[..], [.., a, b] if a.starts_with(last_but_one) && b == "rm --force NAME"),
                "{calls:?}"
            );
        }
    });
}

#[test]
fn the_sweep_spares_a_live_sandbox_and_retries_an_orphan() {
    block_on(async {
        let fake = Fake::new();
        let sweep = async || find_boxes(&fake.0.path(""), &fake.host()).await;
        let policy = fake.policy(fake.0.grants().host_port(5432), BoxOptions::default());
        let sandbox = Sandbox::prepare(policy, fake.setup()).await.unwrap();
        assert!(!sweep().await[0].is_orphan);

        fake.fail("rm");
        let process = sandbox.spawn(shell(&sandbox, "true")).await.unwrap();
        drop(sandbox);
        finish(process).await;
        let orphan = sweep().await.remove(0);
        assert!(orphan.is_orphan);
        orphan.remove().await.unwrap_err();

        fake.fail("nothing");
        sweep().await[0].remove().await.unwrap();
        let rule = "policy rm network --sandbox NAME --resource localhost:5432 --force";
        assert!(
            fake.calls().ends_with(&[rule.into(), "rm --force NAME".into()]),
            "{:?}",
            fake.calls()
        );
        assert!(sweep().await.is_empty());
    });
}

#[test]
fn the_stored_sample_is_read() {
    let found = block_on(find_boxes(&harness::fixture("sandbox/sessions"), &Environment::new()));
    let found: Vec<_> = found.iter().map(|found| (found.name.as_str(), found.is_orphan)).collect();
    assert_eq!(found, [("agentcore-0123456789abcdef", true)]);
}

#[test]
fn a_killed_supervisor_leaves_no_sandbox() {
    if let Some(parent) = std::env::var_os("SUPERVISE") {
        return block_on(async {
            let fake = Fake::within(parent.as_ref());
            let policy = fake.policy(fake.0.grants().host_port(5432), BoxOptions::default());
            let _sandbox = Sandbox::prepare(policy, fake.setup()).await.unwrap();
            writeln!(std::io::stdout(), "\nat {}", fake.0.path("").display()).unwrap();
            std::future::pending().await
        });
    }
    let parent = tempfile::tempdir().unwrap();
    let mut supervisor = std::process::Command::new(std::env::current_exe().unwrap());
    supervisor
        .args(rerun("sbx::a_killed_supervisor_leaves_no_sandbox"))
        .env("SUPERVISE", parent.path());
    let mut supervisor = supervisor.stdout(std::process::Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(supervisor.stdout.take().unwrap()).lines().map(Result::unwrap);
    let root =
        lines.find_map(|line| line.strip_prefix("at ").map(std::path::PathBuf::from)).unwrap();
    supervisor.kill().unwrap();
    supervisor.wait().unwrap();
    block_on(until_removed(&root.join("session")));
    let calls = fs::read_to_string(root.join("bin/calls")).unwrap();
    let verbs: Vec<_> = calls.lines().skip(2).filter_map(|line| line.split(" --").next()).collect();
    assert_eq!(verbs, ["policy rm network", "rm"]);
}

#[test]
fn a_dagger_engine_is_relayed_or_rewritten_and_its_command_installed() {
    block_on(async {
        let fake = Fake::new();
        let socket = UnixListener::bind(fake.0.path("engine")).unwrap();
        std::thread::spawn(move || {
            let stream = socket.accept().unwrap().0;
            std::io::copy(&mut &stream, &mut &stream).unwrap();
        });
        let address_of = async |engine: &str| {
            let mut options = BoxOptions::default();
            (options.dagger_engine, options.dagger_version) =
                (Some(engine.into()), Some("v0.20.5".into()));
            let policy =
                fake.policy(fake.0.grants().dagger_engine(engine.parse().unwrap()), options);
            let sandbox = Sandbox::prepare(policy, fake.setup()).await.unwrap();
            (output(&sandbox, "printf %s $_EXPERIMENTAL_DAGGER_RUNNER_HOST").await, sandbox)
        };
        let is_open = |port: &str| {
            fake.calls().contains(&format!("policy allow network --sandbox NAME localhost:{port}"))
        };

        for engine in [
            format!("unix://{}", fake.0.path("engine").display()),
            "docker-container://engine".into(),
        ] {
            let (address, _sandbox) = address_of(&engine).await;
            let port = address.strip_prefix("tcp://host.docker.internal:").unwrap().to_owned();
            assert!(is_open(&port));
            let echoed = tokio::task::spawn_blocking(move || {
                let (mut stream, mut echoed) =
                    (TcpStream::connect(format!("127.0.0.1:{port}"))?, String::new());
                stream.write_all(b"ping")?;
                stream.shutdown(Shutdown::Write)?;
                stream.read_to_string(&mut echoed).map(|_| echoed)
            });
            assert_eq!(echoed.await.unwrap().unwrap(), "ping");
        }
        assert_eq!(address_of("tcp://127.0.0.1:1234").await.0, "tcp://host.docker.internal:1234");
        assert_eq!(address_of("tcp://far.example:4321").await.0, "tcp://far.example:4321");
        assert!(is_open("1234") && !is_open("4321"));
        until_removed(&fake.0.path("session")).await;
        let calls = fake.calls();
        assert!(calls.contains(&"exec -i engine buildctl dial-stdio".into()));
        let installs: Vec<_> = calls.iter().filter(|call| call.contains("install.sh")).collect();
        assert!(matches!(installs[..], [only] if only.ends_with(" 0.20.5")), "{installs:?}");
    });
}

#[test]
fn a_slot_serves_only_what_it_mounts_and_the_health_check_creates_nothing() {
    block_on(async {
        let fake = Fake::new();
        let slot = Arc::new(Slot::new(&fake.0.path("session")).unwrap());
        let policy = fake.policy(fake.0.grants(), BoxOptions::default());
        let error = Sandbox::prepare(policy, fake.setup().slot(slot)).await.unwrap_err();
        assert!(error.to_string().contains("outside its slot"), "{error}");
        check_sbx(&fake.host()).await.unwrap();
        assert_eq!(fake.calls(), ["ls"]);
        assert!(check_sbx(&Environment::new()).await.unwrap_err().to_string().contains("no sbx"));
    });
}
