//! Variables and tools.

use agentcore_grants::RefusalKind::{Invalid, NoGrants, NotGranted};
use agentcore_grants::{Environment, Grants, VcsLevel};
use agentcore_types::McpServer;
use proptest::prelude::*;

use crate::{Disk, assert_refused, verify};

#[test]
fn no_grants_is_its_own_refusal_and_names_the_profile() {
    let mut ask = Disk::with("").ask();
    ask.profile = "fixer".into();
    assert_refused(verify(Grants::new(), &ask), NoGrants, "profile \"fixer\"");
}

#[test]
fn variables_come_in_order_and_values_stay_out_of_sight() {
    let disk = Disk::with("");
    let host = [("A", "hunter2"), ("B", "host"), ("X_KEY", "x"), ("OWN_X", "x"), ("OTHER", "x")];
    let mut ask = disk.ask();
    ask.stripped_prefix = "OWN_".into();
    ask.profile_variables.extend([("B", "$A/${A}x/$$A/$1/$OWN_X/$"), ("C", "profile")]);
    ask.variables.set("C", "$A");
    let grants = disk.grants().env("A").env("B").env("C").env("X_*").env("OWN_*");
    let policy = grants.verify(&ask, &host.into_iter().collect()).unwrap();

    let expected =
        [("A", "hunter2"), ("B", "hunter2/hunter2x/$A/$1//$"), ("C", "$A"), ("X_KEY", "x")];
    assert_eq!(*policy.environment(), expected.into_iter().collect());
    let shown = format!("{policy:?}{}", serde_json::to_string(&policy).unwrap());
    assert!(shown.contains("X_KEY") && !shown.contains("hunter2"));
}

#[test]
fn every_use_of_a_variable_needs_its_grant() {
    let disk = Disk::with("");
    let mut asks = [disk.ask(), disk.ask(), disk.ask(), disk.ask()];
    asks[0].variables.set("KEY", "");
    asks[1].profile_variables.set("A", "$KEY");
    asks[2].forwarded.push("KEY".into());
    asks[3].mcp_servers.insert("s".into(), McpServer::http("http://s", Some("KEY".into())));
    for ask in asks {
        let grants = disk.grants().env("A").tool("mcp__s");
        assert_refused(verify(grants.clone(), &ask), NotGranted, "KEY");
        verify(grants.env("KEY"), &ask).unwrap();
    }
    for entry in ["*", "", "A*B", "A B"] {
        assert_refused(disk.verify(disk.grants().env(entry)), Invalid, entry);
    }
    assert!(
        !disk.verify(disk.grants().env("A=hunter2")).unwrap_err().to_string().contains("hunter2")
    );
}

#[test]
fn version_controls_variables_follow_its_level() {
    let disk = Disk::with("");
    for entry in ["G*", "GIT_DIR", "GH_*", "SSH_*", "SSH_AUTH_SOCK"] {
        assert_refused(disk.verify(disk.grants().env(entry)), NotGranted, entry);
    }
    let host: Environment = [("GH_TOKEN", "t")].into_iter().collect();
    let (grants, mut ask) = (disk.grants().env("G*").vcs(VcsLevel::Read), disk.ask());
    assert_eq!(*grants.verify(&ask, &host).unwrap().environment(), host);
    ask.vcs = Some(VcsLevel::None);
    assert_eq!(*grants.verify(&ask, &host).unwrap().environment(), Environment::new());
    ask.vcs = Some(VcsLevel::Write);
    assert_refused(verify(grants, &ask), NotGranted, "write");
}

#[test]
fn tools_are_covered_by_name() {
    let disk = Disk::with("");
    let mut ask = disk.ask();
    ask.tool_aliases.insert("shell".into(), vec!["Bash".into()]);
    let policy =
        verify(disk.grants().tool("shell").tool("mcp__a").tool("mcp__b__one"), &ask).unwrap();
    let allowed = ["shell", "Bash(git diff:*)", "mcp__a", "mcp__a__x", "mcp__b__one"];
    assert_eq!(allowed.map(|tool| policy.allows_tool(tool)), [true; 5]);
    let denied = ["Edit", "*", "mcp__ab", "mcp__b", "mcp__b__two"];
    assert_eq!(denied.map(|tool| policy.allows_tool(tool)), [false; 5]);

    ask.mcp_servers.insert("a".into(), McpServer::http("http://a", None));
    assert_refused(verify(disk.grants().tool("*"), &ask), NotGranted, "MCP server \"a\"");
    for name in ["a b", "a,b", "Bash(x)", "mcp__", "mcp__*", "--flag", ""] {
        assert_refused(disk.verify(disk.grants().tool(name)), Invalid, name);
    }
}

proptest! {
    #![proptest_config(harness::proptest_config())]

    #[test]
    fn no_ungranted_value_reaches_a_session(
        entries in prop::collection::vec("[AB]{1,2}\\*?", 0..3),
        names in prop::collection::vec("[AB]{1,3}", 0..6),
        template in "[AB${}x]{0,10}",
    ) {
        let disk = Disk::with("");
        let granted = |name: &str| entries.iter().any(|entry| {
            entry == name || entry.ends_with('*') && name.starts_with(entry.trim_end_matches('*'))
        });
        let host = names.iter().map(|name| (name, if granted(name) { "open" } else { "secret" })).collect();
        let mut ask = disk.ask();
        ask.profile_variables.set("V", &template);
        if let Ok(policy) = entries.iter().fold(disk.grants().env("V"), Grants::env).verify(&ask, &host) {
            let session = policy.environment();
            prop_assert!(session.iter().all(|(_, value)| !value.to_string_lossy().contains("secret")));
            prop_assert!(names.iter().all(|name| session.get(name).is_some() == granted(name)));
        }
    }
}
