//! The runner, the fake agent and the scripted model that all sessions share.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;

use agentcore_agent::Runner;
use agentcore_agent::store::Store;
use agentcore_testkit::{Cut, FakeAgent, Gate, KEY, Reply, Rig, ScriptedServer, Tether};
use anyhow::Result;

use crate::disk::Disk;

/// One request through the session's gateway, read to its end. The argument tells the model what to do.
const ASK: &str = r#"ask() {
    body='{"model":"scripted","max_tokens":99,"stream":true,"messages":[{"role":"user","content":"'$1'"}]}'
    printf 'POST /v1/messages HTTP/1.1\r\nhost: model\r\nx-api-key: %s\r\nconnection: close\r\ncontent-length: %s\r\n\r\n%s' \
        "$ANTHROPIC_API_KEY" ${#body} "$body" |
        bash -c 'exec 3<>"/dev/tcp/127.0.0.1/${ANTHROPIC_BASE_URL##*:}"; cat >&3; cat <&3' >/dev/null
}"#;

pub(crate) struct Stage {
    pub(crate) rig: Rig,
    pub(crate) runner: Runner,
    pub(crate) disk: Disk,
    /// It stays open, so that it is in every count alike.
    _greeting: TcpStream,
}

impl Stage {
    pub(crate) fn new() -> Result<Self> {
        assert!(harness::is_isolated(), "the soak counts every process that it sees");
        let mut rig = Rig::new("claude");
        agent(&Tether::new(&rig.project())).install(&rig.root().join("bin"))?;
        rig.model = model();
        // The model's thread opens descriptors as it starts, which must not be counted as the sessions'.
        let mut greeting = TcpStream::connect(rig.model.address())?;
        greeting.write_all(b"GET / HTTP/1.1\r\nhost: model\r\n\r\n")?;
        greeting.read_exact(&mut [0])?;
        rig.host.set("ANTHROPIC_BASE_URL", rig.model.url());
        let disk = PathBuf::from("disk").canonicalize()?;
        let runner = Runner::new(Store::new(disk.join("state")), rig.host.clone());
        Ok(Self { rig, runner, disk: Disk::new(&disk), _greeting: greeting })
    }
}

fn model() -> ScriptedServer {
    let reply = || Reply::text("A reply that is long enough to come in pieces.").chunk_bytes(8);
    ScriptedServer::start([reply().forever()])
        .when(|request| request.contains("cut"), reply().cut(Cut::Midway))
        .when(|request| request.contains("short"), reply().end_early(Cut::BeforeEnd))
        .when(|request| request.contains("held"), reply().hold_at(Cut::Midway, &Gate::new()))
        .require_key(KEY)
        .keep_last(1)
}

/// Acts out the [`Conduct`](crate::plan::Conduct) that its prompt names.
fn agent(tether: &Tether) -> FakeAgent {
    let result = r#"{"type":"result","subtype":"success","is_error":false,"result":"%s"}"#;
    FakeAgent::new()
        .shell(ASK)
        .shell(r#"prompt=${line#*'"text":"'}; prompt=${prompt%%'"'*}"#)
        .shell(&format!(r#"answer() {{ printf '{result}\n' "$prompt"; }}"#))
        .says("Working.")
        .shell("case $prompt in")
        .shell("Answers*) ask whole; answer;;")
        .shell(&format!("LeavesDaemons*) {}; ask whole; answer;;", tether.daemons()))
        .shell("Stays*) ask whole; answer")
        .hangs()
        .shell(";; Retries*) ask cut; ask whole; answer;;")
        .shell("Lies*[02468]) ask cut; answer;;")
        .shell("Lies*) ask short; answer;;")
        .shell("BreaksOff*) ask whole; answer | head -c 60; exit 0;;")
        .shell(&format!("Dies*) {}; ask whole; kill -KILL $$;;", tether.daemons()))
        .shell("WaitsForModel*) ask held;;")
        .shell("Hangs*)")
        .hangs()
        .shell(";; esac")
}
