use std::fs;

use agentcore_grants::RefusalKind::{Invalid, NotGranted, Unsupported};
use agentcore_grants::{BoxOptions, DaggerEngine, Grants, Placement, VcsLevel};
use agentcore_types::McpServer;

use crate::{Disk, assert_refused, verify};

#[test]
fn none_needs_grants_that_admit_it() {
    let disk = Disk::with("project/.env");
    let (ask, all) = (disk.ask().placement(Placement::None), Grants::new().unconfined());
    assert_refused(
        verify(disk.grants().vcs(VcsLevel::Write), &ask),
        Unsupported,
        "holds nothing back",
    );
    assert_refused(
        verify(all.clone().vcs(VcsLevel::Read), &ask),
        Unsupported,
        "holds nothing back",
    );
    assert_refused(verify(all.clone().read(disk.path("project")), &ask), Unsupported, "project");
    let policy = verify(all.system(), &ask).unwrap();
    assert_refused(policy.with_hidden([disk.path("project/.env")]), Unsupported, ".env");
}

#[test]
fn each_placement_refuses_what_it_cannot_take() {
    let disk = Disk::with("a,b/ a:b/ repo/sub/.git/");
    let ask = |placement, agent: &str| {
        let mut ask = disk.ask().placement(placement);
        ask.agent = agent.into();
        ask.box_options.image = (placement == Placement::Container).then(|| "node:22".into());
        ask
    };
    let (container, sbx, claude) = (
        ask(Placement::Container, ""),
        ask(Placement::Sbx, "codex"),
        ask(Placement::Claude, "claude"),
    );
    assert_refused(verify(disk.grants().read(disk.path("a,b")), &container), Unsupported, "a,b");
    assert_refused(verify(disk.grants().read("/"), &container), Unsupported, "`/`");
    assert_refused(verify(disk.grants().read(disk.path("a:b")), &sbx), Unsupported, "a:b");
    assert_refused(verify(disk.grants(), &ask(Placement::Sbx, "pi")), Unsupported, "template");
    assert_refused(verify(disk.grants().write(disk.path("repo")), &sbx), NotGranted, "sub/.git");
    assert_refused(verify(disk.grants(), &claude), Unsupported, "`/`");
    assert_refused(
        verify(disk.grants().read("/"), &ask(Placement::Claude, "codex")),
        Unsupported,
        "agent",
    );
    verify(disk.grants().read("/"), &claude).unwrap();
}

#[test]
fn an_empty_repository_is_checked_each_time() {
    let disk = Disk::with("project/.git/objects/pack/ project/.git/refs/heads/");
    let write = |file: &str, text| fs::write(disk.path("project/.git").join(file), text).unwrap();
    let check = || {
        verify(
            Grants::new().empty_repository(disk.path("project")),
            &disk.ask().placement(Placement::Sbx),
        )
    };
    write("HEAD", "ref: refs/heads/main\n");
    write("config", "[core]\n\tfsmonitor = x\n");
    assert_refused(check(), NotGranted, "configuration");
    write("config", "[core]\n\trepositoryformatversion = 0\n\tbare = false\n");
    check().unwrap();
    write("refs/heads/main", "");
    assert_refused(check(), NotGranted, "references");
}

#[test]
fn host_services_are_for_docker_sandboxes() {
    let disk = Disk::with("");
    let engine = |text: &str| text.parse::<DaggerEngine>().unwrap();
    let grants = disk.grants().tool("mcp__db").host_server("db", 7000).host_server("idle", 7001);
    assert_refused(disk.verify(grants.clone()), Unsupported, "host server");
    let mut ask = disk.ask().placement(Placement::Sbx);
    ask.mcp_servers.insert("db".into(), McpServer::http("http://localhost:7000@evil.test/", None));
    assert_refused(verify(grants.clone(), &ask), NotGranted, "7000");
    ask.mcp_servers.insert("db".into(), McpServer::http("http://localhost:7000/mcp", None));
    assert_eq!(*verify(grants.clone(), &ask).unwrap().host_servers(), [("db".into(), 7000)].into());

    let grants = grants.dagger_engine(engine("tcp://engine:1234"));
    assert_refused(verify(grants.clone(), &ask), Unsupported, "asks for none");
    ask.box_options.dagger_version = Some("0.20.5".into());
    ask.box_options.dagger_engine = Some("unix:///run/other".into());
    assert_refused(verify(grants.clone(), &ask), NotGranted, "/run/other");
    ask.box_options.dagger_engine = Some("tcp://engine:1234".into());
    assert_eq!(verify(grants, &ask).unwrap().dagger_engine(), Some(&engine("tcp://engine:1234")));
}

#[test]
fn box_options_are_refused_outside_their_placement_or_when_malformed() {
    use Placement::{Container, Os, Sbx};
    let disk = Disk::with("");
    let cases = [
        (Os, r#"{"image": "a"}"#, Unsupported, "`image`"),
        (Os, r#"{"cpus": 2}"#, Unsupported, "`cpus`"),
        (Sbx, r#"{"pids": 2}"#, Unsupported, "`pids`"),
        (Sbx, r#"{"container_use": "."}"#, Unsupported, "`container_use`"),
        (Container, r#"{"image": "a", "template": "b"}"#, Unsupported, "`template`"),
        (Container, r#"{}"#, Invalid, "either"),
        (Container, r#"{"image": "a", "container_use": "."}"#, Invalid, "either"),
        (Container, r#"{"image": "--privileged"}"#, Invalid, "--privileged"),
        (Container, r#"{"container_use": "../a"}"#, Invalid, "leaves"),
        (Container, r#"{"image": "a", "pids": 0}"#, Invalid, "zero"),
        (Sbx, r#"{"memory": "04g"}"#, Invalid, "04g"),
        (Sbx, r#"{"dagger_engine": "tcp://a:1", "dagger_version": "1.2; id"}"#, Invalid, "1.2; id"),
    ];
    for (placement, options, kind, mentions) in cases {
        let mut ask = disk.ask().placement(placement);
        ask.box_options = serde_json::from_str::<BoxOptions>(options).unwrap();
        assert_refused(verify(disk.grants(), &ask), kind, mentions);
    }
}
