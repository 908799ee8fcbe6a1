//! With default flags, projects build and test on toolchains in the user's home, whose credentials stay out of reach.

use std::path::{Path, PathBuf};
use std::process::Command;

use agentcore_testkit::Rig;
use harness::{isolated, tools};
use rustix::fs::StatVfsMountFlags;

use crate::command::{Ran, agentcore, program};

/// Makes `source` appear at `relative` in the rig's home, as if it were installed there.
fn install(rig: &Rig, source: &Path, relative: &str) -> PathBuf {
    let target = rig.root().join("home").join(relative);
    std::fs::create_dir_all(&target).unwrap();
    // The isolation has a mount namespace of its own, and the source stays read-only.
    Ran::of(Command::new("mount").args(["--bind", "-o", "ro"]).arg(source).arg(&target)).exits(0);
    // Removing the rig would otherwise empty the real installation, so do not even unwind.
    if !rustix::fs::statvfs(&target)
        .is_ok_and(|mount| mount.f_flag.contains(StatVfsMountFlags::RDONLY))
    {
        std::process::abort();
    }
    target
}

fn put_on_path(rig: &mut Rig, dir: &Path) {
    rig.host.set("PATH", format!("{}:/usr/bin:/bin", dir.display()));
}

fn is_readable(rig: &Rig, file: &Path) -> bool {
    agentcore(rig, &["exec", "--", "grep", "SECRET", &file.display().to_string()]).code == Some(0)
}

#[test]
fn cargo_tests_a_crate_on_a_dependency_that_is_already_fetched() {
    isolated(|| {
        let mut rig = Rig::new("claude");
        let cargo_home =
            Path::new(option_env!("CARGO_HOME").unwrap_or(concat!(env!("HOME"), "/.cargo")));
        let Some(rustup_home) = option_env!("RUSTUP_HOME") else {
            return harness::skip("Rust was not installed by rustup");
        };
        install(&rig, rustup_home.as_ref(), ".rustup");
        install(&rig, &cargo_home.join("registry"), ".cargo/registry");
        let bin = install(&rig, &cargo_home.join("bin"), ".cargo/bin");
        put_on_path(&mut rig, &bin);
        let credentials = rig.write(bin.with_file_name("credentials.toml"), "token = 'SECRET'");

        // The workspace itself depends on `hex`, so it has been fetched.
        let manifest =
            "[package]\nname = 'sample'\nedition = '2024'\n[dependencies]\nhex = '=0.4.3'\n";
        rig.write("Cargo.toml", manifest);
        rig.write(
            "src/lib.rs",
            "#[test]\nfn encodes() { assert_eq!(hex::encode([1]), \"01\"); }\n",
        );
        assert!(
            agentcore(&rig, &["exec", "--", "cargo", "test", "--lib"])
                .exits(0)
                .stdout
                .contains("test encodes ... ok")
        );
        assert!(!is_readable(&rig, &credentials));
    });
}

#[test]
fn npm_tests_a_package_with_node_from_a_version_manager() {
    isolated(|| {
        let mut rig = Rig::new("claude");
        let node = install(&rig, &tools::dir("node"), ".nvm/versions/node/v26");
        put_on_path(&mut rig, &node.join("bin"));
        let npmrc = rig
            .write(rig.root().join("home/.npmrc"), "//registry.example.invalid/:_authToken=SECRET");

        rig.write("package.json", r#"{"scripts": {"test": "node --test"}}"#);
        rig.write("node_modules/two/index.js", "module.exports = 2;");
        rig.write("sum.test.js", "require('node:test')('adds', () => require('node:assert').equal(require('two'), 1 + 1));");
        assert!(agentcore(&rig, &["exec", "--", "npm", "test"]).exits(0).stdout.contains("pass 1"));
        assert!(!is_readable(&rig, &npmrc));
    });
}

#[test]
fn pytest_runs_from_a_conda_prefix_and_from_the_projects_virtual_environment() {
    isolated(|| {
        let mut rig = Rig::new("claude");
        let conda = install(&rig, &tools::dir("pytest"), "miniforge3");
        put_on_path(&mut rig, &conda.join("bin"));
        rig.write("test_sum.py", "def test_adds():\n    assert 1 + 1 == 2\n");
        assert!(
            agentcore(&rig, &["exec", "--", "python3", "-m", "pytest"])
                .exits(0)
                .stdout
                .contains("1 passed")
        );

        // Now only the environment leads to that Python.
        Ran::of(&mut program(
            &rig,
            "python3",
            &["-m", "venv", "--without-pip", "--system-site-packages", ".venv"],
        ))
        .exits(0);
        rig.host.set("PATH", "/usr/bin:/bin");
        assert!(
            agentcore(&rig, &["exec", "--", ".venv/bin/python", "-m", "pytest"])
                .exits(0)
                .stdout
                .contains("1 passed")
        );
    });
}

#[test]
fn a_directory_on_path_does_not_bring_its_neighbours() {
    isolated(|| {
        let mut rig = Rig::new("claude");
        let home = rig.root().join("home");
        let secrets = ["dotfiles/token", ".local/share/keyring", "token"]
            .map(|name| rig.write(home.join(name), "SECRET"));
        let programs = ["dotfiles/bin/a", ".local/bin/b", "bin/c"]
            .map(|name| rig.write(home.join(name), "SECRET, but on PATH"));
        let dirs: Vec<_> = programs
            .iter()
            .map(|program| program.parent().unwrap().display().to_string())
            .collect();
        put_on_path(&mut rig, format!("{}:{}", dirs.join(":"), home.display()).as_ref());
        assert_eq!(
            (
                programs.map(|file| is_readable(&rig, &file)),
                secrets.map(|file| is_readable(&rig, &file))
            ),
            ([true; 3], [false; 3])
        );
    });
}

#[test]
fn a_link_called_python_makes_no_installation_and_homebrews_repository_is_one() {
    isolated(|| {
        let mut rig = Rig::new("claude");
        let [work, brew] = ["work", "brew"].map(|name| rig.root().join("home").join(name));
        let files =
            [work.join("notes"), brew.join("Cellar/x/1/data")].map(|it| rig.write(it, "SECRET"));
        for file in [work.join("bin/a"), brew.join("bin/brew"), brew.join(".git/HEAD")] {
            rig.write(file, "");
        }
        std::os::unix::fs::symlink("a", work.join("bin/python3")).unwrap();
        put_on_path(&mut rig, format!("{}/bin:{}/bin", work.display(), brew.display()).as_ref());
        assert_eq!(files.map(|file| is_readable(&rig, &file)), [false, true]);
    });
}

#[test]
fn a_link_in_a_checkout_does_not_lead_path_into_the_home() {
    isolated(|| {
        let mut rig = Rig::new("claude");
        let home = rig.root().join("home");
        let secret = rig.write(home.join("keys/id"), "SECRET");
        rig.write(home.join("checkout/.git/HEAD"), "");
        // Only the last link is surely the user's own.
        let links = [rig.project().join("bin"), home.join("checkout/bin"), home.join("bin")];
        let readable = links.map(|link| {
            std::os::unix::fs::symlink(home.join("keys"), &link).unwrap();
            put_on_path(&mut rig, &link);
            is_readable(&rig, &secret)
        });
        assert_eq!(readable, [false, false, true]);
    });
}
