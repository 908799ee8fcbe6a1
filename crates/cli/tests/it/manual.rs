//! Manual pages and completion scripts.

use std::fs;
use std::process::Command;

use crate::command::Ran;

/// These commands start nothing.
fn agentcore(args: &[&str]) -> Ran {
    Ran::of(Command::new(env!("CARGO_BIN_EXE_agentcore")).args(args).env_clear())
}

/// The commands that `--help` lists.
fn commands() -> Vec<String> {
    let help = agentcore(&["--help"]).exits(0).stdout;
    let rows = help.split_once("Commands:\n").unwrap().1.split("\n\n").next().unwrap().lines();
    let names = rows.filter_map(|row| row.strip_prefix("  ")?.split(' ').next());
    names.filter(|name| !["", "help"].contains(name)).map(String::from).collect()
}

#[test]
fn every_command_has_a_page() {
    let scratch = tempfile::tempdir().unwrap();
    let dir = scratch.path().join("share/man1");
    agentcore(&["man", "--out", dir.to_str().unwrap()]).exits(0);
    let written = |name: &str| fs::read_to_string(dir.join(format!("{name}.1"))).unwrap();

    assert_eq!(agentcore(&["man"]).exits(0).stdout, written("agentcore"));
    for name in commands() {
        assert_eq!(agentcore(&["man", &name]).stdout, written(&format!("agentcore-{name}")));
    }
    assert!(written("agentcore-run").contains(r"\-\-max\-cost"));
    let nested = agentcore(&["man", "workspace", "commit"]).exits(0);
    assert_eq!(nested.stdout, written("agentcore-workspace-commit"));
}

#[test]
fn an_unknown_command_and_an_unwritable_directory_are_named() {
    let unknown = agentcore(&["man", "workspace", "fly"]).exits(2).stderr;
    assert!(unknown.contains(r#"`agentcore workspace` has no command "fly""#), "{unknown}");
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = file.path().to_str().unwrap();
    assert!(agentcore(&["man", "--out", path]).exits(2).stderr.contains(path));
}

#[test]
fn every_shell_is_told_of_every_command() {
    let commands = commands();
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        let script = agentcore(&["completions", shell]).exits(0).stdout;
        for word in commands.iter().map(String::as_str).chain(["max-cost"]) {
            assert!(script.contains(word), "{shell} lacks {word}");
        }
    }
}

#[test]
fn bash_completes_commands_and_their_flags() {
    let script = agentcore(&["completions", "bash"]).exits(0).stdout;
    let complete = |words: &[&str]| {
        let ask = r#"COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
            _agentcore agentcore "${COMP_WORDS[COMP_CWORD]}" "${COMP_WORDS[COMP_CWORD - 1]}"
            echo "${COMPREPLY[*]}""#;
        let mut bash = Command::new("bash");
        bash.args(["-s", "--", "agentcore"]).args(words);
        Ran::with_input(&mut bash, format!("{script}\n{ask}\n").as_bytes()).exits(0).stdout
    };
    assert_eq!(complete(&["doc"]), "doctor\n");
    assert_eq!(complete(&["run", "--max-co"]), "--max-cost\n");
    assert_eq!(complete(&["mcp-filter", "--he"]), "--help\n");
}

#[test]
fn the_help_does_not_offer_what_a_command_refuses() {
    let offers = |command: &[&str], flag: &str| {
        agentcore(&[command, &["--help"]].concat()).exits(0).stdout.contains(&format!(" {flag} <"))
    };
    for (command, refused) in [
        (&["acp"][..], &["--resume", "--check"][..]),
        (&["batch"], &["--resume", "--record", "--replay"]),
        (&["batch", "serve"], &["--resume", "--record", "--replay"]),
    ] {
        assert!(offers(command, "--max-cost"), "{command:?}");
        for flag in refused {
            assert!(offers(&["run"], flag) && !offers(command, flag), "{command:?} {flag}");
        }
    }
}
