//! The facade's example of a factory, with this command as its helper.

#[path = "../../../../agentcore/examples/factory.rs"]
#[expect(dead_code, reason = "its `main` is not called")]
mod example;

use agentcore_testkit::Reply;
use serde_json::json;

use super::shop::Shop;
use crate::command::{Ran, git, program};

#[tokio::test]
async fn a_ticket_becomes_a_reviewed_signed_commit_on_a_branch_that_has_moved() {
    harness::isolated_async(async {
        let (project, home) =
            (std::sync::Arc::new(std::sync::OnceLock::new()), std::env::var("HOME").unwrap());
        let known = std::sync::Arc::clone(&project);
        let shop = Shop::with(move |_, _, request| {
            Some(match request.tool_results().as_slice() {
                _ if !request.offers("write_file") => Reply::text(
                    json!({"summary": "Adds a file.", "size": "xs", "findings": []}).to_string(),
                ),
                [] => Reply::tool("mcp__tracker__read_ticket", json!({})),
                [ticket] => {
                    Reply::tool("write_file", json!({"path": "ticket.txt", "content": ticket.text}))
                }
                _ => {
                    let mut commit = std::process::Command::new("git");
                    commit.current_dir(known.get().unwrap()).args([
                        "commit",
                        "--allow-empty",
                        "--message",
                        "Meanwhile",
                    ]);
                    Ran::of(&mut commit).exits(0);
                    Reply::text("Done.")
                }
            })
        });
        let (rig, key) = (&shop.rig, format!("{home}/key"));
        project.set(rig.project()).unwrap();
        Ran::of(&mut program(rig, "ssh-keygen", &["-qt", "ed25519", "-N", "", "-f", &key]))
            .exits(0);
        let signers = rig
            .write("../signers", &format!("signer@example.com {}", rig.read(format!("{key}.pub"))));
        for (name, value) in [
            ("user.name", "Signer"),
            ("user.email", "signer@example.com"),
            ("user.signingKey", &key),
            ("gpg.format", "ssh"),
            ("gpg.ssh.allowedSignersFile", signers.to_str().unwrap()),
        ] {
            git(rig, &["config", name, value]);
        }

        let (runner, dir) = (rig.runner().helper(env!("CARGO_BIN_EXE_agentcore")), rig.project());
        let branch = example::factory(runner, &dir, "Mend the cart.".into()).await.unwrap();
        git(rig, &["verify-commit", &branch]);
        assert_eq!(
            git(rig, &["log", "--format=%s", &branch]),
            "Mend the cart.\nMeanwhile\nBegin\n"
        );
        assert_eq!(git(rig, &["show", &format!("{branch}:ticket.txt")]), "Mend the cart.");
        assert_eq!(git(rig, &["branch"]).lines().count(), 2);
    })
    .await;
}
