//! The selections of packages and features that must each build, as flags for cargo.

use super::CLI;
use crate::workspace::Package;

const FACADE: &str = "agentcore-rs";

pub(super) struct Case {
    pub(super) label: String,
    pub(super) flags: Vec<String>,
}

/// Every crate with no features, with each and with all, then every test and example that is packaged.
pub(super) fn cases(packages: &[&Package]) -> Vec<Case> {
    let mut cases = Vec::new();
    for package in packages {
        let name = &package.name;
        for (label, features) in sets(package) {
            let mut flags = vec![format!("--package={name}"), "--no-default-features".to_owned()];
            flags.extend(features.iter().map(|feature| format!("--features={name}/{feature}")));
            if name == FACADE && !matches!(features[..], [] | ["default"]) {
                flags.extend(under_facade(packages));
            }
            cases.push(Case { label: format!("{name} with {label}"), flags });
        }
    }
    let flags = ["--workspace", "--all-features", "--all-targets"].map(String::from).into();
    cases.push(Case { label: "the packaged tests and examples".to_owned(), flags });
    cases
}

fn sets(package: &Package) -> Vec<(&str, Vec<&str>)> {
    let all: Vec<_> = package.features.keys().map(String::as_str).collect();
    let mut sets = vec![("no features", vec![])];
    sets.extend(all.iter().map(|&feature| (feature, vec![feature])));
    if all.len() > 1 {
        sets.push(("all features", all));
    }
    sets
}

/// Selects every crate under the facade with all its features.
///
/// The facade only re-exports, and still sees just the crates that its own features name. Those are checked alone
/// anyway, so its many cases can share one build of them.
fn under_facade(packages: &[&Package]) -> Vec<String> {
    let mut flags = Vec::new();
    for Package { name, features, .. } in packages {
        if name != FACADE && name != CLI {
            flags.push(format!("--package={name}"));
            flags.extend(features.keys().map(|feature| format!("--features={name}/{feature}")));
        }
    }
    flags
}

#[cfg(test)]
mod tests {
    use super::*;

    fn package(name: &str, features: &[&str]) -> Package {
        let features = features.iter().map(|&feature| (feature.to_owned(), vec![])).collect();
        Package { name: name.into(), features, ..Package::default() }
    }

    #[test]
    fn each_crate_is_alone_with_none_each_and_all() {
        let (a, b) = (package("a", &[]), package("b", &["x", "y"]));
        let flags: Vec<_> = cases(&[&a, &b]).iter().map(|case| case.flags.join(" ")).collect();
        assert_eq!(
            flags,
            [
                "--package=a --no-default-features",
                "--package=b --no-default-features",
                "--package=b --no-default-features --features=b/x",
                "--package=b --no-default-features --features=b/y",
                "--package=b --no-default-features --features=b/x --features=b/y",
                "--workspace --all-features --all-targets",
            ]
        );
    }

    #[test]
    fn the_facade_is_alone_only_bare_and_with_its_defaults() {
        let packages =
            [package(FACADE, &["default", "x"]), package("a", &["y"]), package(CLI, &[])];
        let cases = cases(&packages.each_ref());
        let has = |at: usize, flag: &str| cases[at].flags.iter().any(|own| own == flag);
        assert_eq!([0, 1, 2, 3].map(|at| has(at, "--features=a/y")), [false, false, true, true]);
        // The command would turn on the facade's other features.
        assert!(!has(2, "--package=agentcore-cli"));
    }
}
