//! Small things that users write.

use std::fmt::{Debug, Display};
use std::str::FromStr;

use agentcore_grants::{HostRule, Network};
use agentcore_loop::SkillFile;
use agentcore_types::{McpServer, Price, Usage, Usd, duration};

use crate::support::from_windows;

/// Each line as a host rule, a length of time, an amount, a price and an MCP server: what is read can be written
/// and read again.
pub(super) fn values(input: &[u8]) {
    for line in String::from_utf8_lossy(input).lines() {
        if let Some(rule) = round_trip::<HostRule>(line) {
            assert_eq!(line.to_ascii_uppercase().parse().as_ref(), Ok(&rule));
            let is_wide = rule.to_string().starts_with('*')
                || line.to_ascii_lowercase().contains("elsewhere");
            assert!(is_wide || !Network::new([rule]).allows_host("elsewhere.test", 443));
        }
        if let Ok(length) = duration::parse(line) {
            assert!(!length.is_zero());
            assert_eq!(duration::parse(&duration::format(length)), Ok(length));
        }
        if let Ok(amount) = line.parse::<Usd>() {
            let shown = amount.to_string().parse::<Usd>().expect("it is still an amount");
            assert_eq!(shown == Usd::ZERO, amount == Usd::ZERO);
        }
        if let Ok(price) = line.parse::<Price>() {
            let cost = |output| price.cost(&Usage { output, ..Usage::default() });
            assert!(
                cost(1) <= cost(u64::MAX) && (cost(1) == Usd::ZERO) == (price.output == Usd::ZERO)
            );
        }
        if let Ok(server) = serde_json::from_str::<McpServer>(line) {
            let written = serde_json::to_string(&server).expect("it can be written");
            assert_eq!(serde_json::from_str(&written).ok().as_ref(), Some(&server));
            assert!(server.referenced_variables().len() <= line.len());
        }
    }
}

fn round_trip<T: FromStr + Display + PartialEq + Debug>(text: &str) -> Option<T> {
    let value = text.parse::<T>().ok()?;
    assert_eq!(value.to_string().parse().ok().as_ref(), Some(&value), "{text:?}");
    Some(value)
}

/// A skill's file reads the same as Windows saves it, and always has a name.
pub(super) fn skill_file(input: &[u8]) {
    let dir = tempfile::tempdir().expect("a temporary directory can be made");
    let read = |bytes: &[u8]| {
        std::fs::write(dir.path().join("SKILL.md"), bytes).expect("it can be written");
        let skill = SkillFile::read(dir.path()).ok()?;
        Some((skill.name, skill.version, skill.description, skill.instructions))
    };
    let Some(clean) = read(input) else { return };
    assert!(!clean.0.is_empty());
    if let Some(saved) = from_windows(&String::from_utf8_lossy(input)) {
        assert_eq!(read(saved.as_bytes()), Some(clean));
    }
}
