use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{self, Command, Output};
use std::time::Duration;
use std::{env, thread};

use harness::{Isolation, isolated, isolated_async, tools};

#[test]
fn the_body_sees_only_loopback_and_a_throwaway_environment() {
    isolated(|| {
        assert!(harness::is_isolated());
        let addresses =
            Command::new("ip").args(["-brief", "address", "show", "up"]).output().unwrap();
        let addresses = String::from_utf8(addresses.stdout).unwrap();
        assert!(addresses.starts_with("lo ") && addresses.lines().count() == 1, "{addresses}");
        assert_eq!(fs::read_dir(env::var("HOME").unwrap()).unwrap().count(), 0);
        assert_eq!(env::var("ANTHROPIC_API_KEY").unwrap(), harness::DUMMY_KEY);
        assert_eq!(env::var_os("CARGO_MANIFEST_DIR"), None);
        assert_eq!(tools::AGENTS.into_iter().flat_map(tools::on_system).next(), None);
    });
    assert!(!harness::is_isolated());
}

#[tokio::test]
async fn an_async_body_can_use_loopback() {
    isolated_async(async {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        tokio::net::TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
    })
    .await;
}

#[test]
fn every_agent_is_installed_at_its_pinned_version() {
    Isolation::new().ordinary_user().run(|| {
        for agent in tools::AGENTS {
            let pin = fs::read_to_string(
                harness::workspace_root().join(format!("xtask/tools/{agent}.toml")),
            )
            .unwrap();
            let version = pin.rsplit('"').nth(1).unwrap();
            let output = Command::new(agent).arg("--version").output().unwrap();
            assert!(
                String::from_utf8_lossy(&output.stdout).contains(version),
                "{agent}: {output:?}"
            );
        }
    });
}

#[test]
fn the_ordinary_user_reaches_below_private_directories() {
    let private =
        tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir().unwrap();
    let inner = private.path().join("it's private");
    fs::create_dir_all(inner.join("checkout")).unwrap();
    fs::set_permissions(&inner, Permissions::from_mode(0o700)).unwrap();
    let checkout = inner.join("checkout");
    fs::write(checkout.join("file"), "text").unwrap();

    Isolation::new().ordinary_user().reach(&checkout).env("CHECKOUT", &checkout).run(|| {
        let status = fs::read_to_string("/proc/self/status").unwrap();
        assert!(
            status.contains("CapEff:\t0000000000000000") && !status.contains("Uid:\t0\t"),
            "{status}"
        );
        assert_eq!(fs::read_to_string(path_in("CHECKOUT").join("file")).unwrap(), "text");
        fs::write(path_in("HOME").join("file"), "").unwrap();
    });
    assert_eq!(fs::read_to_string(checkout.join("file")).unwrap(), "text");
}

#[test]
fn an_agent_installed_on_the_system_is_hidden() {
    isolated(|| {
        // Plants one, in a mount namespace of its own, and runs the test that looks for any.
        let script = "mount -t tmpfs tmpfs /usr/local/bin && cp /bin/true /usr/local/bin/claude \
            && \"$0\" the_body_sees_only_loopback";
        let output = Command::new("unshare")
            .args(["--map-root-user", "--mount", "sh", "-c", script])
            .arg(env::current_exe().unwrap())
            .env_clear()
            .env("PATH", tools::path())
            .output()
            .unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains("ok. 1 passed"), "{output:?}");
    });
}

#[test]
fn each_call_runs_its_own_body() {
    for name in ["first", "second"] {
        Isolation::new().env("CALL", name).run(|| assert_eq!(env::var("CALL").unwrap(), name));
    }
}

#[test]
fn no_process_outlives_the_body() {
    let file = tempfile::NamedTempFile::new().unwrap();
    Isolation::new().env("FILE", file.path()).run(|| {
        let held = File::open(path_in("FILE")).unwrap();
        held.lock().unwrap();
        assert!(
            Command::new("setsid")
                .args(["--fork", "sleep", "600"])
                .stdout(held)
                .status()
                .unwrap()
                .success()
        );
    });
    file.as_file().try_lock().expect("the detached process should be gone, and its lock with it");
}

#[test]
fn failures_are_reported_with_their_cause() {
    isolated(|| {
        for (subject, cause) in [
            ("panics", "the body's own words"),
            ("exits_early", "without running the body to its end"),
            ("hangs", "killed after 100ms"),
        ] {
            let output = run_subject(subject, &[]);
            assert!(!output.status.success(), "{subject}");
            assert!(
                String::from_utf8_lossy(&output.stdout).contains(cause),
                "{subject}: {output:?}"
            );
        }
    });
}

#[test]
fn a_skip_is_logged_and_fails_in_ci() {
    // As an ordinary user, which also proves that isolation itself needs no root.
    Isolation::new().ordinary_user().run(|| {
        let output = run_subject("skips", &[(harness::SKIP_LOG_VARIABLE, "log")]);
        assert!(output.status.success(), "{output:?}");
        assert_eq!(fs::read_to_string("log").unwrap(), "isolation::subject\tno such device\n");
        assert!(!run_subject("skips", &[("CI", "true")]).status.success());
    });
}

#[test]
#[ignore = "the other tests run it, to see how it ends"]
fn subject() {
    let Ok(subject) = env::var("SUBJECT") else { return };
    let timeout =
        if subject == "hangs" { Duration::from_millis(100) } else { Duration::from_secs(300) };
    Isolation::new().env("SUBJECT", &subject).timeout(timeout).run(|| match subject.as_str() {
        "panics" => panic!("the body's own words"),
        "exits_early" => process::exit(0),
        "skips" => harness::skip("no such\ndevice"),
        _ => loop {
            thread::park();
        },
    });
}

fn run_subject(subject: &str, variables: &[(&str, &str)]) -> Output {
    Command::new(env::current_exe().expect("the test binary has a path"))
        .args(["isolation::subject", "--exact", "--ignored"])
        .env_clear()
        .env("SUBJECT", subject)
        .envs(variables.iter().copied())
        .output()
        .expect("the test binary should start")
}

fn path_in(variable: &str) -> PathBuf {
    env::var_os(variable).expect("the variable should be set").into()
}
