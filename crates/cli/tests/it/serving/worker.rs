//! `agentcore worker`, standalone, and the archives that it leaves.

use std::fs;
use std::io::{ErrorKind, Read};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use agentcore_testkit::{Action, FakeAgent, KEY, Rig};
use serde_json::{Value, json};

use super::wire::Wire;
use super::{agentcore, fail, succeed, text, wait_until};

/// A rig with only its own agent installed, and a worker's configuration.
pub(super) struct Site {
    pub(super) rig: Rig,
    pub(super) state: PathBuf,
}

impl Site {
    pub(super) fn real(agent: &str) -> Self {
        let site = Self::of(Rig::new(agent));
        let programs = [agent, "node", "rg"].into_iter().filter(|name| *name != "native");
        for name in programs {
            symlink(harness::tools::program(name), site.rig.root().join("bin").join(name))
                .expect("it is new");
        }
        site
    }

    fn fake(fake: FakeAgent) -> Self {
        let site = Self::of(Rig::with_fake(fake));
        let program = site.rig.root().join("bin/claude");
        let version = "\n[ \"$1\" = --version ] && exec echo '2.1.358 (Claude Code)'\n";
        site.rig.write(&program, &site.rig.read(&program).replacen('\n', version, 1));
        site
    }

    fn of(mut rig: Rig) -> Self {
        // The agent's user must get through the directories of the test's own user.
        for directory in rig.root().ancestors().take(3) {
            let mode = directory.metadata().expect("it exists").permissions().mode();
            if mode & 0o005 != 0o005 {
                fs::set_permissions(directory, PermissionsExt::from_mode(mode | 0o055))
                    .expect("it is ours");
            }
        }
        rig.host.set("PATH", format!("{}/bin:/usr/bin:/bin", text(rig.root())));
        let site = Self { state: rig.root().join("workers/ada"), rig };
        site.configure("");
        site
    }

    /// `more` may begin with keys of the top level, or be dotted keys such as `harness.model`.
    pub(super) fn configure(&self, more: &str) {
        let agent = self.rig.agent();
        let text = format!(
            "state = 'workers/ada'\nworkspace = 'project'\nharness.agent = '{agent}'\nharness.prefix = 'opt'\n{more}"
        );
        self.rig.write(self.rig.root().join("worker.toml"), &text);
    }

    pub(super) fn command(&self, args: &[&str]) -> Command {
        let mut command = agentcore(&self.rig, &["worker", "--config", "../worker.toml"]);
        command.args(args);
        command
    }

    pub(super) fn socket(&self) -> PathBuf {
        self.state.join("acp.sock")
    }

    pub(super) fn start(&self) -> Child {
        let mut worker = self.command(&[]).spawn().expect("it starts");
        wait_until(|| {
            self.socket().exists()
                || worker
                    .try_wait()
                    .expect("it is our child")
                    .is_some_and(|status| panic!("{status}"))
        });
        worker
    }

    pub(super) fn session(&self) -> (Wire, Value) {
        let mut wire = Wire::connect(&self.socket());
        let session = wire.new_session(&self.rig.project());
        (wire, session)
    }

    pub(super) fn archive(&self, args: &[&str]) -> Command {
        let mut command = agentcore(&self.rig, &["archive"]);
        command.args(args).current_dir(self.rig.root());
        command
    }

    /// Stops the worker, and gives where its verified archive is restored.
    pub(super) fn stop_and_restore(&self, mut worker: Child) -> PathBuf {
        terminate(&worker);
        assert!(worker.wait().expect("it is our child").success());
        assert!(!self.socket().exists());
        succeed(&mut self.archive(&["verify", "workers", "--expect", "ada"]));
        succeed(&mut self.archive(&["restore", "workers/ada", "restored"]));
        self.rig.root().join("restored")
    }
}

fn terminate(child: &Child) {
    succeed(Command::new("sh").args(["-c", &format!("kill -TERM {}", child.id())]));
}

fn is_root() -> bool {
    succeed(Command::new("id").arg("-u")).trim() == "0"
}

fn assert_same(original: &Path, copy: &Path) {
    succeed(Command::new("diff").args(["-r", "--no-dereference"]).args([original, copy]));
}

fn code(answer: &Value) -> i64 {
    answer["error"]["code"].as_i64().unwrap_or_else(|| panic!("no error: {answer}"))
}

#[test]
fn sigterm_in_mid_prompt_leaves_an_archive_that_restores_byte_for_byte() {
    harness::isolated(|| {
        let site = Site::real("claude");
        let rig = &site.rig;
        rig.write(".gitignore", "*.o\n");
        let setup =
            "git init -q && git add . && git -c user.name=a -c user.email=a@a commit -qm first";
        succeed(Command::new("sh").args(["-c", setup]).current_dir(rig.project()));
        let worker = site.start();
        let (mut wire, session) = site.session();
        rig.script([Action::shell("head -c 3000000 /dev/urandom > ignored.o; touch waiting; while :; do date +%N >> busy; done")]);
        wire.begin_prompt(&session, "Build.");
        wait_until(|| rig.project().join("waiting").exists());

        let restored = site.stop_and_restore(worker);
        wire.expect_stop("cancelled");
        assert!(
            restored.join("work/.git/HEAD").exists() && restored.join("work/ignored.o").exists()
        );
        assert_same(&rig.project(), &restored.join("work"));
        assert_same(&site.state.join("home"), &restored.join("home"));
        fail(Command::new("grep").args(["-r", KEY]).arg(&restored), 1);

        // The restored directories carry a new worker on, with the conversation.
        for (name, place) in [("work", rig.project()), ("home", site.state.join("home"))] {
            fs::remove_dir_all(&place)
                .and_then(|()| fs::rename(restored.join(name), &place))
                .unwrap();
        }
        let worker = site.start();
        let mut wire = Wire::connect(&site.socket());
        wire.call(
            "session/load",
            json!({"sessionId": session, "cwd": rig.project(), "mcpServers": []}),
        );
        assert_eq!(wire.updates, [] as [Value; 0]);
        rig.script([Action::say("Resumed.")]);
        wire.complete(&session, "Go on.");
        assert!(rig.last_request().contains("Build."));
        site.stop_and_restore(worker);
    });
}

#[test]
fn the_agent_is_unprivileged_and_can_run_a_reference_but_not_read_it() {
    for sandbox in ["os", "none"] {
        harness::isolated(|| {
            if !is_root() {
                return harness::skip("only root can run the agent as another user");
            }
            let script = "{ id -u; id -G; echo | oracle -c; cat $(command -v oracle) >/dev/null || echo unreadable; \
                          cat /proc/*/environ | grep -ac sk-scripted; ls ../workers/ada/shutdown || echo closed; } >seen 2>/dev/null";
            let site = Site::fake(FakeAgent::new().shell(script).answers("Done."));
            let oracle = site.rig.root().join("oracle");
            fs::copy("/usr/bin/wc", &oracle).unwrap();
            site.configure(&format!("sandbox = '{sandbox}'\nreferences = ['oracle']"));
            assert!(fail(&mut site.command(&[]), 2).contains("can read the reference"));
            assert!(
                fail(&mut site.command(&["--set", "uid=0"]), 2).contains("may not run as root")
            );
            fs::set_permissions(&oracle, PermissionsExt::from_mode(0o700)).unwrap();

            let mut with_groups = super::in_rig(Command::new("setpriv"), &site.rig);
            let worker = with_groups
                .args(["--groups=4,27", super::AGENTCORE, "worker", "--config=../worker.toml"])
                .spawn()
                .unwrap();
            wait_until(|| site.socket().exists());
            let (mut wire, session) = site.session();
            wire.complete(&session, "Look around.");
            assert_eq!(
                site.rig.read("seen"),
                "10000\n10000\n1\nunreadable\n0\nclosed\n",
                "{sandbox}"
            );
            site.stop_and_restore(worker);
        });
    }
}

#[test]
fn wrong_requests_get_errors_and_a_second_client_waits_its_turn() {
    harness::isolated(|| {
        let site = Site::fake(
            FakeAgent::new()
                .shell("touch waiting; until [ -e go ]; do sleep 0.05; done")
                .answers("Done."),
        );
        let worker = site.start();
        let (mut wire, session) = site.session();
        let mut second = Wire::silent(&site.socket());
        second.send("initialize", json!({"protocolVersion": 1}));

        wire.write("{not json");
        assert_eq!(code(&wire.next()), -32700);
        wire.write(format!(
            r#"{{"id":99,"method":"session/new","params":"{}"}}"#,
            "x".repeat(agentcore::acp::MAX_LINE_BYTES)
        ));
        assert_eq!(code(&wire.next()), -32600);
        assert_eq!(code(&wire.call("session/fork", json!({}))), -32601);
        let server = json!({"name": "s", "command": "/bin/true", "args": [], "env": []});
        let image = json!({"type": "image", "mimeType": "image/png", "data": ""});
        for (method, params) in [
            ("session/new", json!({"cwd": site.rig.root(), "mcpServers": []})),
            ("session/new", json!({"cwd": site.rig.project(), "mcpServers": [server]})),
            ("session/prompt", json!({"sessionId": session, "prompt": [image]})),
            ("session/prompt", json!({"sessionId": session, "prompt": []})),
        ] {
            assert_eq!(code(&wire.call(method, params)), -32602, "{method}");
        }

        wire.begin_prompt(&session, "Wait.");
        wait_until(|| site.rig.project().join("waiting").exists());
        wire.begin_prompt(&session, "Overlap.");
        assert_eq!(code(&wire.next()), -32600);
        assert_eq!(
            code(&wire.call("session/new", json!({"cwd": site.rig.project(), "mcpServers": []}))),
            -32600
        );
        site.rig.write("go", "");
        wire.expect_stop("end_turn");
        wire.new_session(&site.rig.project());
        wire.begin_prompt(&session, "In the session that was replaced.");
        assert_eq!(code(&wire.next()), -32002);

        second.stream.get_ref().set_nonblocking(true).unwrap();
        assert_eq!(second.stream.read(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
        second.stream.get_ref().set_nonblocking(false).unwrap();
        drop(wire);
        assert_eq!(second.next()["result"]["protocolVersion"], 1);
        assert!(fail(&mut site.command(&[]), 2).contains("a worker is running"));
        site.stop_and_restore(worker);
    });
}

#[test]
fn a_client_that_stops_reading_blocks_no_shutdown() {
    harness::isolated(|| {
        let site = Site::fake(
            FakeAgent::new()
                .shell("trap '' TERM; touch flooding; yes $(head -c 4000 /dev/zero | tr '\\0' x)"),
        );
        let worker = site.start();
        let (mut wire, session) = site.session();
        wire.begin_prompt(&session, "Flood.");
        // More than the socket holds, so that the worker is by now waiting for this client.
        let sessions = agentcore::agent::store::Store::new(site.state.join("home/agentcore"));
        let transcript =
            || sessions.open("last").ok()?.path().join("transcript.jsonl").metadata().ok();
        wait_until(|| transcript().is_some_and(|file| file.len() > 500_000));
        let restored = site.stop_and_restore(worker);
        let run = agentcore::agent::store::Store::new(restored.join("home/agentcore"))
            .open("last")
            .unwrap();
        assert!(site.rig.read(run.path().join("result.json")).contains("cancelled"));
    });
}

#[test]
fn sigkill_during_archiving_leaves_no_complete_manifest_and_salvage_makes_one() {
    harness::isolated(|| {
        let site = Site::fake(FakeAgent::new());
        site.rig.write("kept", "work");
        // Too large to be finished before the kill, and it takes no room.
        let hole = site.rig.project().join("hole");
        fs::File::create(&hole).unwrap().set_len(1 << 40).unwrap();
        let mut worker = site.start();
        let boot = site.state.join("shutdown").read_dir().unwrap().next().unwrap().unwrap().path();
        terminate(&worker);
        wait_until(|| {
            boot.join("state.tar.gz.partial").metadata().is_ok_and(|file| file.len() > 0)
        });
        worker.kill().and_then(|()| worker.wait()).unwrap();

        assert!(site.rig.read(boot.join("manifest.json")).contains(r#""status": "running""#));
        assert!(fail(&mut site.archive(&["verify", "workers"]), 1).contains("crashed"));
        fail(&mut site.archive(&["restore", "workers/ada", "restored"]), 1);
        fs::remove_file(hole).unwrap();
        assert!(
            fail(site.archive(&["salvage", "workers/ada"]).env_clear(), 1)
                .contains("ANTHROPIC_API_KEY is not set")
        );
        assert!(
            succeed(&mut site.archive(&["salvage", "workers/ada", "--json"])).contains("salvaged")
        );
        succeed(&mut site.archive(&["verify", "workers"]));
        succeed(&mut site.archive(&["restore", text(&boot), "restored"]));
        assert_same(&site.rig.project(), &site.rig.root().join("restored/work"));
    });
}

#[test]
fn a_killed_supervisor_leaves_no_agent_and_its_socket_is_replaced() {
    harness::isolated(|| {
        let site =
            Site::fake(FakeAgent::new().shell("exec 9>lock; flock 9; touch waiting").hangs());
        let mut worker = site.start();
        let (mut wire, session) = site.session();
        wire.begin_prompt(&session, "Hang.");
        wait_until(|| site.rig.project().join("waiting").exists());
        worker.kill().and_then(|()| worker.wait()).unwrap();
        fs::File::open(site.rig.project().join("lock")).unwrap().lock().unwrap();

        let mut worker = site.command(&[]).spawn().unwrap();
        wait_until(|| std::os::unix::net::UnixStream::connect(site.socket()).is_ok());
        terminate(&worker);
        assert!(worker.wait().unwrap().success());
        assert!(fail(&mut site.archive(&["verify", "workers"]), 1).contains("crashed"));
    });
}

#[test]
fn the_check_rejects_a_missing_mismatched_or_second_harness() {
    harness::isolated(|| {
        let site = Site::fake(FakeAgent::new());
        let check = |setting: &str| site.command(&["check", "--set", setting]);
        let checked: Value =
            serde_json::from_str(&succeed(&mut check("harness.version=latest"))).unwrap();
        assert_eq!([&checked["version"], &checked["settings"]["version"]], ["2.1.358"; 2]);
        assert!(fail(&mut check("harness.version=2.1.359"), 1).contains("pinned to 2.1.359"));
        assert!(fail(&mut check("harness.version=^2.1"), 2).contains("neither exact"));
        assert!(fail(&mut check("harness.agent=codex"), 1).contains("Codex"));

        let release = site.rig.root().join("opt/release.json");
        site.rig.write(&release, &site.rig.read(harness::fixture("worker/release.json")));
        assert!(fail(&mut check("harness.version=latest"), 1).contains("and codex is installed"));
        site.rig.write(&release, r#"{"version": 1, "agent": "claude", "agent_version": "2.0.0"}"#);
        assert!(fail(&mut check("harness.version=latest"), 1).contains("pinned to 2.0.0"));
        fs::remove_file(release).unwrap();
        symlink(harness::tools::program("codex"), site.rig.root().join("bin/codex")).unwrap();
        assert!(
            fail(&mut check("harness.version=latest"), 1)
                .contains("a second harness is installed: Codex")
        );
        assert!(fail(&mut site.command(&[]), 2).contains("a second harness"));
    });
}

#[test]
fn a_client_that_is_asked_may_take_longer_than_the_time_limits() {
    harness::isolated(|| {
        const LIMIT_SECONDS: u64 = 15;
        let site = Site::real("native");
        site.configure(&format!(
            "permissions = 'ask'\nharness.model = 'claude-sonnet-5-6'\n\
             harness.timeout = '{LIMIT_SECONDS}s'\nharness.idle_timeout = '{LIMIT_SECONDS}s'"
        ));
        let worker = site.start();
        let (mut wire, session) = site.session();
        site.rig.script([
            Action::shell("touch rejected"),
            Action::shell("touch allowed"),
            Action::say("Done."),
        ]);
        wire.begin_prompt(&session, "Touch.");
        let request = wire.next();
        wire.choose(&request, "reject_once");
        let request = wire.next();
        std::thread::sleep(std::time::Duration::from_secs(LIMIT_SECONDS + 1));
        wire.choose(&request, "allow_once");
        wire.expect_stop("end_turn");
        let work = site.stop_and_restore(worker).join("work");
        assert_eq!(["rejected", "allowed"].map(|name| work.join(name).exists()), [false, true]);
    });
}
