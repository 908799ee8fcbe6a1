//! Registries, company networks, clouds and logins, against servers that each test starts on loopback.

mod clouds;
mod company;
mod logins;
mod personal;
mod registries;
mod servers;

use agentcore_testkit::Rig;

/// A rig whose user has no key and no endpoint.
fn keyless(agent: &str) -> Rig {
    let mut rig = Rig::new(agent);
    let is_kept = |name: &str| !name.ends_with("_API_KEY") && !name.ends_with("_BASE_URL");
    rig.host = rig.host.iter().filter(|(name, _)| is_kept(name)).collect();
    rig
}

/// A command line none of whose words has a space.
fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}
