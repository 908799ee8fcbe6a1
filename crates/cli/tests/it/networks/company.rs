//! A forward proxy and a private certificate authority.

use agentcore_testkit::{Action, Rig};
use harness::isolated;

use super::servers::{Company, web};
use super::words;
use crate::command::agentcore;

#[test]
fn claude_and_its_tools_work_through_a_proxy_and_a_private_authority() {
    isolated(|| {
        let mut rig = Rig::new("claude");
        let (wiki, _) = web(|_, _| Some("from the wiki".into()));
        let hosts = [("model.test", rig.model.address()), ("wiki.test", wiki)];
        let company = Company::start(&mut rig, &hosts);
        rig.host.set("ANTHROPIC_BASE_URL", "https://model.test");
        // People keep a key beside its certificate.
        let both = rig.read(&company.authority) + &rig.read(rig.root().join("ca.key"));
        let both = rig.write(rig.root().join("both.pem"), &both);

        let fetch = "NODE_USE_ENV_PROXY=1 node -e 'fetch(`https://wiki.test`).then(r => r.text()).then(console.log)'";
        let copy = "cp $SSL_CERT_FILE bundle.pem";
        rig.script([Action::shell(format!("{fetch}; {copy}")), Action::say("Done.")]);
        let line =
            format!("run --agent claude --allow-host wiki.test --ca-file {} go", both.display());
        assert_eq!(agentcore(&rig, &words(&line)).exits(0).stdout, "Done.\n");
        assert!(rig.tool_results()[0].contains("from the wiki"), "{:?}", rig.tool_results());
        assert!(company.log.lock().unwrap()[0].starts_with("CONNECT model.test:443 "));
        let bundle = rig.read("bundle.pem");
        assert!(bundle.matches("BEGIN CERTIFICATE").count() > 1 && !bundle.contains("KEY-----"));

        let exec = |flags: &str| {
            let line = format!("exec --allow-host wiki.test {flags} -- sh -c");
            agentcore(&rig, &[words(&line), vec![fetch]].concat())
        };
        assert_eq!(
            exec(&format!("--ca-file {}", both.display())).exits(0).stdout,
            "from the wiki\n"
        );
        exec("").exits(1);
    });
}

#[test]
fn a_malformed_proxy_variable_is_refused() {
    isolated(|| {
        let mut rig = Rig::new("claude");
        rig.host.set("https_proxy", "http://me:hunter2@not a host");
        for (line, code) in
            [("run --agent claude go", 2), ("explain --agent claude", 2), ("exec -- true", 125)]
        {
            let said = agentcore(&rig, &words(line)).exits(code).stderr;
            assert!(
                said.contains("https_proxy is not the URL") && !said.contains("hunter2"),
                "{said}"
            );
        }
        assert_eq!(rig.model.request_count(), 0);
    });
}
