//! Batches on Temporal's real development server, on the test's own loopback.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use agentcore_testkit::{Gate, KEY, Reply};
use base64::Engine;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::shop::{AGENT, REPLY_USD, Shop, Started};
use crate::command::{Ran, command, git, program};

const ADDRESS: &str = "127.0.0.1:7233";

struct Server(Child);

impl Server {
    fn start(shop: &Shop) -> Self {
        let mut server =
            temporal(shop, &["server", "start-dev", "--headless", "--ip", "127.0.0.1"]);
        let mut child = server.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().contains("7233")), "the server did not start");
        Self(child)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn temporal(shop: &Shop, args: &[&str]) -> Command {
    program(&shop.rig, harness::tools::program("temporal").to_str().unwrap(), args)
}

/// A worker with a state directory of its own, as if on another machine.
fn worker(shop: &Shop, name: &str, args: &[&str]) -> Started {
    let mut serve =
        command(&shop.rig, &["batch", "serve", "--temporal", ADDRESS, "--retry-delay", "10ms"]);
    Started::new(serve.args(AGENT).args(args).env("AGENTCORE_HOME", shop.rig.root().join(name)))
}

/// The submitter has no key.
fn submit(shop: &Shop, args: &[&str]) -> Command {
    let mut submit = command(&shop.rig, &["batch", "../tasks.jsonl", "--json", "--run-id", "run"]);
    submit.env_clear().args(["--temporal", ADDRESS, "--heartbeat-timeout", "10s"]).args(args);
    submit
}

/// What `temporal workflow VERB` says of a task, followed by the text of each payload in that.
fn workflow(shop: &Shop, verb: &str, task: &str) -> String {
    let id = format!("agentcore/run/{task}");
    let args = ["workflow", verb, "--address", ADDRESS, "--output", "json", "--workflow-id", &id];
    let history = Ran::of(&mut temporal(shop, &args)).exits(0).stdout;
    let decoded =
        history.split('"').filter_map(|part| base64::prelude::BASE64_STANDARD.decode(part).ok());
    history.clone() + &String::from_utf8_lossy(&decoded.flatten().collect::<Vec<_>>())
}

/// Holds the second reply of `t0`, and fails the first of `t3`.
fn shop_that_holds(gate: &Gate) -> Shop {
    let held = Reply::text("Never seen.").hold(gate);
    Shop::with(move |task, before, _| match (task, before) {
        ("t0", 1) => Some(held.clone()),
        ("t3", 0) => Some(Reply::status(400, "not this time")),
        _ => None,
    })
}

#[test]
fn with_one_of_two_workers_killed_every_task_has_one_result() {
    harness::isolated(|| {
        let gate = Gate::new();
        let shop = shop_that_holds(&gate);
        let _server = Server::start(&shop);
        shop.numbered(8);
        let args = [
            "--jobs",
            "2",
            "--bundles",
            "../bundles",
            "--after",
            "echo $AGENTCORE_TASK >> ~/after",
        ];
        let mut workers = vec![worker(&shop, "one", &args), worker(&shop, "two", &args)];
        let mut submitter = Started::new(&mut submit(&shop, &["--budget", "8"]));

        // Only the held task is left when its worker dies, so no other delivery can be cut short and repeated.
        gate.wait_until_reached();
        let mut results: Vec<Value> = submitter.by_ref().take(7).collect();
        let has_it = |name: &&str| {
            let mut sessions =
                shop.rig.root().join(name).join("sessions").read_dir().into_iter().flatten();
            sessions.any(|entry| entry.unwrap().file_name().to_string_lossy().contains("-t0-"))
        };
        drop(workers.remove(["one", "two"].iter().position(has_it).unwrap()));
        results.extend(submitter.by_ref());
        assert!(submitter.child.wait().unwrap().success(), "{results:#?}");

        let survivor = format!("{}@", workers[0].child.id());
        assert!(
            results[7]["task"] == "t0"
                && results[7]["worker"].as_str().unwrap().starts_with(&survivor)
        );
        let mut delivered: Vec<_> =
            shop.rig.read("../home/after").lines().map(str::to_owned).collect();
        delivered.sort();
        assert_eq!(delivered, (0..8).map(|number| format!("t{number}")).collect::<Vec<_>>());
        assert_eq!((results.len(), git(&shop.rig, &["branch"]).trim()), (8, "* main"));
        for result in &results {
            let (task, branch) =
                (result["task"].as_str().unwrap(), result["branch"]["name"].as_str().unwrap());
            git(&shop.rig, &["fetch", result["bundle"].as_str().unwrap(), branch]);
            assert_eq!(git(&shop.rig, &["show", &format!("FETCH_HEAD:{task}.txt")]), task);
            let history = workflow(&shop, "show", task);
            let attempts = history.matches("EVENT_TYPE_ACTIVITY_TASK_COMPLETED").count();
            assert_eq!(attempts, if task == "t3" { 2 } else { 1 });
            assert_eq!(history.matches("EVENT_TYPE_WORKFLOW_EXECUTION_COMPLETED").count(), 1);
            assert!(history.contains(&format!("<task {task}>")) && !history.contains(KEY));
        }

        let asked = shop.asked().len();
        let again = Ran::of(&mut submit(&shop, &[])).exits(0).lines();
        assert!(again.len() == 8 && again.iter().all(|result| result["earlier"] == true));
        assert_eq!(shop.asked().len(), asked);
    });
}

#[test]
fn a_cancelled_task_stops_and_a_stopped_worker_hands_its_task_back() {
    for stops_worker in [false, true] {
        harness::isolated(|| {
            let gate = Gate::new();
            let shop = shop_that_holds(&gate);
            let _server = Server::start(&shop);
            shop.numbered(1);
            let mut first = worker(&shop, "one", &[]);
            let mut submitter = Started::new(&mut submit(&shop, &[]));
            gate.wait_until_reached();
            let stopped = if stops_worker { &mut first } else { &mut submitter };
            kill_process(Pid::from_child(&stopped.child), Signal::INT).unwrap();
            assert_eq!(
                stopped.child.wait().unwrap().code(),
                Some(if stops_worker { 0 } else { 130 })
            );

            let _second = stops_worker.then(|| worker(&shop, "one", &[]));
            let result = Ran::of(&mut submit(&shop, &[])).exits(0).report();
            shop.assert_done(&result);
            assert!(
                result["resumed_from"].is_string()
                    && result["cost_usd"].as_f64() >= Some(2.0 * REPLY_USD)
            );
            assert_eq!(shop.asked().len(), 3);
        });
    }
}

#[test]
fn a_terminated_task_is_restarted_with_what_is_left_of_its_share() {
    harness::isolated(|| {
        let gate = Gate::new();
        let shop = shop_that_holds(&gate);
        let _server = Server::start(&shop);
        shop.numbered(1);
        let first = worker(&shop, "one", &[]);
        let mut submitter = Started::new(&mut submit(&shop, &["--budget", "8"]));
        gate.wait_until_reached();
        let mut described = (0..100).map(|_| workflow(&shop, "describe", "t0").replace(' ', ""));
        let spend = format!("known_cost\":{REPLY_USD}");
        assert!(described.any(|it| it.contains(&spend)), "{}", workflow(&shop, "describe", "t0"));
        workflow(&shop, "terminate", "t0");
        assert!(!submitter.child.wait().unwrap().success());
        drop(first);

        let _second = worker(&shop, "two", &[]);
        let result =
            Ran::of(&mut submit(&shop, &["--budget", &REPLY_USD.to_string()])).exits(3).report();
        assert_eq!((&result["cost_usd"], shop.asked().len()), (&json!(REPLY_USD), 2), "{result}");
    });
}

#[test]
fn a_takeover_never_repeats_the_after_command() {
    harness::isolated(|| {
        let shop = Shop::new();
        let _server = Server::start(&shop);
        shop.numbered(1);
        let first = worker(&shop, "one", &["--after", "echo one >> ~/after; kill -9 $(cat ~/pid)"]);
        shop.rig.write("../home/pid", &first.child.id().to_string());
        let mut submitter = Started::new(&mut submit(&shop, &[]));
        assert_eq!(first.count(), 0, "its output ends when it is killed");

        let _second = worker(&shop, "one", &["--after", "echo two >> ~/after"]);
        let result = submitter.next().unwrap();
        assert!(result["message"].to_string().contains("may have taken effect"), "{result}");
        assert_eq!(shop.rig.read("../home/after"), "one\n");
        Ran::of(&mut submit(&shop, &[])).exits(0);
        assert_eq!((shop.rig.read("../home/after"), shop.asked().len()), ("one\ntwo\n".into(), 2));
    });
}

#[test]
fn a_task_gets_no_more_than_its_worker_offers() {
    harness::isolated(|| {
        let shop = Shop::new();
        let _server = Server::start(&shop);
        ["../offered/a", "../private"]
            .iter()
            .for_each(|to| drop(git(&shop.rig, &["clone", "--quiet", ".", to])));
        shop.rig
            .write("../home/.config/agentcore/config.toml", "[profiles.loose]\nplacement = 'none'");
        let _worker = worker(
            &shop,
            "one",
            &[
                "--offer-repo",
                "../offered",
                "--max-cost",
                "0.01",
                "--setup",
                "true",
                "--setup-env",
                "TOKEN=for-its-own-use",
            ],
        );
        let private = shop.rig.root().join("private/README.md");
        shop.tasks([
            json!({"id": "a", "repo": "private"}),
            json!({"id": "b", "repo": "offered/a", "max_cost": 5}),
            json!({"id": "c", "setup": format!("echo $TOKEN; cat {}", private.display())}),
            json!({"id": "d", "profile": "loose"}),
        ]);
        let mut results = Ran::of(&mut submit(&shop, &[])).exits(1).lines();
        results.sort_by_key(|result| result["task"].to_string());
        assert!(results[0]["message"].as_str().unwrap().contains("does not offer"));
        assert_eq!(
            (&results[1]["ending"], shop.asked()),
            (&json!("cost_cap"), vec!["b".to_owned()])
        );
        assert!(results[2]["message"].as_str().unwrap().contains("set-up command exited"));
        assert!(!results[2].to_string().contains("for-its-own-use"));
        assert!(results[3]["message"].as_str().unwrap().contains("does not offer the profile"));

        assert!(
            Ran::of(&mut submit(&shop, &["--write", "/"]))
                .exits(2)
                .stderr
                .contains("cannot be used with")
        );
        shop.tasks([json!({"id": "d", "repo": "https://bot:secret@git.invalid/a"})]);
        let refused = Ran::of(&mut submit(&shop, &[])).exits(2).stderr;
        assert!(
            refused.contains("line 1: the repository's URL has credentials")
                && !refused.contains("secret")
        );
    });
}
