use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use agentcore_procs::{Command, Signal, SpawnError, Stdio};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{ready, shell};

async fn output(command: Command) -> String {
    let mut tree = command.stdout(Stdio::Piped).spawn().await.unwrap();
    let mut text = String::new();
    tree.stdout.take().unwrap().read_to_string(&mut text).await.unwrap();
    assert!(tree.wait().await.unwrap().success());
    text
}

#[tokio::test]
async fn the_status_is_the_commands_own() {
    let mut exited = shell("exit 7").spawn().await.unwrap();
    assert_eq!(exited.wait().await.unwrap().code(), Some(7));
    assert_eq!(exited.wait().await.unwrap().code(), Some(7));
    let mut killed = shell("kill -USR1 $$").spawn().await.unwrap();
    assert_eq!(killed.wait().await.unwrap().signal(), Some(libc::SIGUSR1));
}

#[tokio::test]
async fn nothing_of_ours_is_inherited() {
    let (leaky, _other_end) = rustix::pipe::pipe().unwrap();
    assert_eq!(output(Command::new("env").env("A", "b c")).await, "A=b c\n");
    assert_eq!(output(shell("ls /proc/$$/fd; true")).await, "0\n1\n2\n");
    let signals =
        output(Command::new("grep").args(["-E", "Sig(Blk|Ign)", "/proc/self/status"])).await;
    // The C library keeps signals 32 and 33 to itself.
    let masks = signals.split_whitespace().filter_map(|word| u64::from_str_radix(word, 16).ok());
    assert_eq!(masks.map(|mask| mask & 0x7fff_ffff).collect::<Vec<_>>(), [0, 0]);
    drop(leaky);
}

#[tokio::test]
async fn pipes_carry_both_ways() {
    let mut tree = shell("cat >&2").stdin(Stdio::Piped).stderr(Stdio::Piped).spawn().await.unwrap();
    tree.stdin.take().unwrap().write_all(b"hello").await.unwrap();
    let mut text = String::new();
    tree.stderr.take().unwrap().read_to_string(&mut text).await.unwrap();
    assert_eq!(text, "hello");
}

#[tokio::test]
async fn a_failed_start_names_its_cause() {
    let missing = Command::new("no-such-program").spawn().await.unwrap_err();
    assert!(
        matches!(&missing, SpawnError::Program { program, .. } if program == "no-such-program")
    );
    assert!(missing.remedy().unwrap().contains("PATH"));
    let directory = shell("true").current_dir("/no/such/place").spawn().await.unwrap_err();
    assert!(directory.to_string().starts_with("cannot enter \"/no/such/place\""));
    let nul = shell("true").env("KEY", "se\0cret").spawn().await.unwrap_err();
    assert_eq!(nul.to_string(), "cannot pass the command on: a variable has a NUL byte");
}

#[tokio::test]
async fn stopping_asks_first_and_then_kills() {
    let mut polite = ready(shell("trap 'exit 3' TERM; echo; while :; do sleep 1; done")).await;
    assert_eq!(polite.stop(Duration::from_secs(120)).await.unwrap().code(), Some(3));
    let mut deaf = ready(shell("trap '' TERM; echo; sleep 120")).await;
    assert_eq!(deaf.stop(Duration::from_millis(20)).await.unwrap().signal(), Some(libc::SIGKILL));
    deaf.signal(Signal::Interrupt);
    deaf.kill();
}

#[tokio::test]
async fn a_tree_that_keeps_forking_is_ended() {
    let script = "echo; for i in $(seq 200); do (setsid sleep 120 &); done; sleep 120";
    let mut tree = ready(shell(script)).await;
    tree.killer().kill();
    tree.wait().await.unwrap();
    let mut pipe = tree.stdout.take().unwrap();
    let end = tokio::time::timeout(Duration::from_secs(60), pipe.read(&mut [0])).await;
    assert_eq!(end.unwrap().unwrap(), 0);
}
