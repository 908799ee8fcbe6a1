//! Sessions in a real container, in Claude Code's own sandbox, and in a stand-in for Docker Sandboxes.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::time::Duration;

use agentcore_agent::store::Pruning;
use agentcore_agent::{Enforce, Error, Request};
use agentcore_grants::{Grants, RefusalKind, VcsLevel};
use agentcore_testkit::{Action, FakeAgent, KEY, Rig};
use agentcore_types::{Ending, McpServer, Placement, Profile};
use harness::Podman;
use serde_json::json;

use crate::isolated;

/// The image has the C library and a shell, and no agent.
fn image_with_bash(podman: &Podman, more: &[PathBuf]) -> String {
    let bash = harness::tools::on_system("bash").next().unwrap();
    podman.image("bash", &[&[bash], more].concat())
}

fn in_container(mut request: Request, image: &str) -> Request {
    request.profile.placement = Placement::Container;
    request.profile.image = Some(image.into());
    request.profile.engine = Some("podman".into());
    request
}

#[test]
fn the_hosts_agents_finish_a_turn_in_a_container() {
    isolated(async {
        let Some(podman) = Podman::new() else { return };
        let claude = harness::tools::program("claude").canonicalize().unwrap();
        let image = podman.image_for(
            "bash",
            &harness::tools::on_system("bash").take(1).collect::<Vec<_>>(),
            &[claude],
        );
        for agent in ["claude", "codex"] {
            let rig = Rig::new(agent);
            let script = format!(
                "env | grep -c {}[0-9] > keys; readlink /bin/ls > ls",
                &KEY[..KEY.len() - 1]
            );
            rig.script([
                Action::shell(script),
                Action::mcp("agentcore", "done", json!({"status": "fixed"})),
                Action::say("Done."),
            ]);
            let request = in_container(rig.request("Fix it."), &image).outcomes(["fixed"]);
            let (report, _) = rig.complete(request).await;
            assert_eq!(
                (rig.read("keys"), rig.read("ls")),
                ("0\n".into(), "busybox\n".into()),
                "{agent}"
            );
            assert_eq!((report.turns, report.outcome.unwrap().status.as_str()), (3, "fixed"));
            assert_eq!(podman.containers(), [""; 0]);
        }
    });
}

#[test]
fn an_enforcer_keeps_its_image_whose_own_agent_runs_and_a_timeout_removes_the_container() {
    isolated(async {
        let Some(podman) = Podman::new() else { return };
        let rig = Rig::with_fake(FakeAgent::new().answers("the host's"));
        let install = |fake: FakeAgent| fake.install(&std::env::temp_dir()).unwrap();
        let own =
            install(FakeAgent::new().shell("[ ! -e hang ] || sleep 600").answers("the image's"));
        let request = in_container(rig.request("Go."), &image_with_bash(&podman, &[own]));
        let enforcer =
            rig.runner().enforcer(request.profile, request.workdir, request.grants).await.unwrap();
        assert!(enforcer.policy().runs("/bin/busybox") && !enforcer.policy().reads("/usr"));

        image_with_bash(&podman, &[]);
        assert_eq!(enforcer.run(enforcer.request("Go.")).await.unwrap().text, "the image's");

        rig.write("hang", "");
        let mut request = enforcer.request("Go.");
        request.profile.timeout = Some(Duration::from_secs(1));
        assert_eq!(enforcer.run(request).await.unwrap().ending, Ending::Timeout);
        assert_eq!(podman.containers(), [""; 0]);
    });
}

#[test]
fn claude_codes_own_sandbox_holds_its_commands_and_edits_to_the_writable_grants() {
    isolated(async {
        let rig = Rig::new("claude");
        let (outside, extra) =
            (rig.write("../outside/file", "old\n"), rig.write("../extra/file", "old\n"));
        rig.write("file", "old\n");
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let port = listener.local_addr().unwrap().port();
        let edit = |path: &str| [Action::read(path), Action::edit(path, "old", "new")];
        rig.script([Action::shell(format!(
            "echo a > made; echo b > ../extra/made; echo c > ../outside/made; echo d > /dev/tcp/127.0.0.1/{port}; true"
        ))]);
        rig.script(["file", "../extra/file", "../outside/file"].into_iter().flat_map(edit));
        rig.script([Action::say("Done.")]);
        let mut request = rig.request("Go.");
        request.profile.placement = Placement::Claude;
        request.grants = request.grants.read("/").write(rig.root().join("extra"));

        let (report, _) = rig.complete(request).await;
        let results = rig.tool_results();
        let exists = |path: &str| rig.project().join(path).exists();
        assert_eq!(
            ["made", "../extra/made", "../outside/made"].map(exists),
            [true, true, false],
            "{results:#?}"
        );
        assert_eq!(
            [rig.read("file"), rig.read(extra), rig.read(outside)],
            ["new\n", "new\n", "old\n"],
            "{results:#?}"
        );
        assert!(listener.accept().is_err());
        assert!(report.not_held.iter().any(|limit| limit.contains("keys")));
    });
}

/// The stand-in runs what it is given on this machine, with `bin` as the template's `PATH`.
fn with_fake_sbx(fake: FakeAgent) -> (Rig, Profile) {
    let rig = Rig::with_fake(fake);
    symlink(harness::fixture("sandbox/fake-sbx"), rig.root().join("bin/sbx")).unwrap();
    let mut profile = Profile::new("claude");
    profile.placement = Placement::Sbx;
    (rig, profile)
}

/// The first word of each of its command lines, and the second after `policy`.
fn verbs(rig: &Rig) -> String {
    let calls = rig.read("../bin/calls").replace("policy ", "policy-");
    calls.lines().filter_map(|line| line.split(' ').next()).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_docker_sandbox_reaches_the_gateway_and_host_servers_by_the_hosts_alias() {
    isolated(async {
        let (rig, mut profile) = with_fake_sbx(
            FakeAgent::new().shell("cp \"${HOME%/*}/config/mcp.json\" .").answers("Done."),
        );
        profile.mcp_servers.insert("db".into(), McpServer::http("http://127.0.0.1:7000/mcp", None));
        let grants = rig.grants().tool("mcp__db").host_server("db", 7000).vcs(VcsLevel::Read);
        let (report, _) = rig.complete(Request::new(profile, rig.project(), grants, "Go.")).await;

        let given = FakeAgent::given(&report).unwrap().env.join("\n");
        assert!(
            given.contains("ANTHROPIC_BASE_URL=http://host.docker.internal:")
                && !given.contains(KEY),
            "{given}"
        );
        assert!(rig.read("mcp.json").contains("http://host.docker.internal:7000/mcp"));
        assert!(rig.read("../bin/calls").contains(" localhost:7000\n"));
        assert_eq!(verbs(&rig), "create policy-allow policy-allow exec policy-rm policy-rm rm");
    });
}

#[test]
fn a_completer_keeps_a_sandbox_until_a_turn_is_cut_short_or_it_is_closed() {
    isolated(async {
        let agent = FakeAgent::new()
            .shell("[ ! -e ~/seen ] && [ ! -e \"${0%/*}/crash\" ] || exit 9; : > ~/seen");
        let (rig, profile) = with_fake_sbx(agent.answers("Blue."));
        let completer = rig.runner().completer(profile, 1);
        assert!(!rig.root().join("bin/calls").exists());
        let ask = async || completer.complete("Be brief.", "The sky?").await;
        let turn = "policy-allow exec policy-rm";

        let (first, second) = tokio::join!(ask(), ask());
        assert_eq!([first.unwrap().text, second.unwrap().text], ["Blue."; 2]);
        assert_eq!(verbs(&rig), format!("create {turn} {turn}"));

        let crash = rig.write("../bin/crash", "");
        assert!(matches!(ask().await.unwrap().ending, Ending::Crashed { .. }));
        fs::remove_file(crash).unwrap();
        let (running, waiting, ()) = tokio::join!(biased; ask(), ask(), completer.close());
        assert_eq!(running.unwrap().ending, Ending::Completed);
        completer.close().await;
        for refused in [waiting, ask().await] {
            assert!(
                matches!(refused, Err(Error::Refused(refusal)) if refusal.kind() == RefusalKind::Released)
            );
        }
        assert_eq!(verbs(&rig), format!("create {turn} {turn} {turn} rm create {turn} rm"));
    });
}

#[test]
fn a_sandbox_that_would_not_go_keeps_its_record_until_the_sweep() {
    isolated(async {
        let (rig, profile) = with_fake_sbx(FakeAgent::new().answers("Done."));
        let failing = rig.write("../bin/failing", "rm");
        let (report, _) =
            rig.complete(Request::new(profile, rig.project(), rig.grants(), "Go.")).await;
        let runner = rig.runner();
        let prune = || {
            runner
                .store()
                .prune("9000-01-01T00:00:00Z".parse().unwrap(), Pruning::Remove)
                .unwrap()
                .removed
        };
        assert_eq!(prune(), [""; 0]);
        runner.stop_orphans().await.unwrap_err();

        fs::remove_file(failing).unwrap();
        assert_eq!(runner.stop_orphans().await.unwrap(), [report.id.as_str()]);
        assert_eq!(prune(), [report.id]);
    });
}

#[test]
fn placement_options_are_refused_elsewhere() {
    let rig = Rig::with_fake(FakeAgent::new());
    let mut request = Request::new(
        Profile::new("claude"),
        rig.project(),
        Grants::new().write(rig.project()),
        "Go.",
    );
    request.profile.memory = Some("4g".into());
    let checked = tokio::runtime::Runtime::new().unwrap().block_on(rig.runner().check(request));
    assert!(checked.unwrap_err().to_string().contains("has no option `memory`"));
}
