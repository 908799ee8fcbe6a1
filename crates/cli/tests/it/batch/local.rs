//! Batches on one machine.

use agentcore_testkit::{Gate, Reply};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::shop::{REPLY_USD, Shop, Started};
use crate::command::{Ran, git, program};

fn by_task(ran: &Ran) -> Vec<Value> {
    let mut results = ran.lines();
    results.sort_by_key(|result| result["task"].to_string());
    results
}

#[test]
fn refusals_and_a_sigkill_lose_and_repeat_nothing() {
    let isolation = harness::Isolation::new().timeout(std::time::Duration::from_secs(20 * 60));
    isolation.run(|| _ = super::ordeal::run(500));
}

#[test]
fn each_line_gets_its_repository_revision_and_scripts_and_runs_once() {
    harness::isolated(|| {
        let shop = Shop::new();
        let rig = &shop.rig;
        git(rig, &["tag", "first"]);
        git(rig, &["commit", "--quiet", "--allow-empty", "--message", "Later"]);
        git(rig, &["clone", "--quiet", ".", "../other"]);
        rig.write("README.md", "An edit that is not committed.\n");
        shop.tasks([
            json!({"id": "a", "setup": "touch ~/ready", "check": "test -f a.txt -a -f ~/ready"}),
            json!({"id": "b", "repo": "other", "revision": "first"}),
            json!({"id": "c", "repo": format!("file://{}/other", rig.root().display())}),
        ]);
        let args = [
            "--after",
            r#"echo "$AGENTCORE_TASK $AGENTCORE_BRANCH" >> ~/after"#,
            "--bundles",
            "../bundles",
        ];
        let results = by_task(&Ran::of(&mut shop.batch(&args)).exits(0));
        results.iter().for_each(|result| shop.assert_done(result));
        assert_eq!(results[1]["base"], git(rig, &["rev-parse", "first"]).trim());
        git(
            rig,
            &[
                "fetch",
                results[2]["bundle"].as_str().unwrap(),
                results[2]["branch"]["name"].as_str().unwrap(),
            ],
        );
        assert_eq!(git(rig, &["status", "--short"]), " M README.md\n");
        shop.assert_nothing_left();

        let again = by_task(&Ran::of(&mut shop.batch(&args)).exits(0));
        assert!(again.len() == 3 && again.iter().all(|result| result["earlier"] == true));
        assert_eq!((shop.asked().len(), rig.read("../home/after").lines().count()), (6, 3));
        Ran::of(&mut shop.batch(&["--run-id", "afresh"])).exits(0);
        assert_eq!(shop.asked().len(), 12);

        shop.tasks([json!({"id": "a", "prompt": "Something else."})]);
        assert!(
            Ran::of(&mut shop.batch(&[]))
                .exits(2)
                .stderr
                .contains("line 1: the task a had another prompt")
        );
    });
}

#[test]
fn lines_that_cannot_run_are_named_before_anything_starts() {
    harness::isolated(|| {
        let shop = Shop::new();
        shop.tasks([
            json!({"id": "fine"}),
            json!({"id": "b", "profile": "missing"}),
            json!({"id": "c", "revision": "nowhere"}),
            json!({"id": "d", "repo": "absent"}),
        ]);
        let stderr = Ran::of(&mut shop.batch(&[])).exits(2).stderr;
        for (line, word) in [(2, "missing"), (3, "nowhere"), (4, "absent")] {
            let is_it =
                |text: &str| text.contains(&format!("line {line}: ")) && text.contains(word);
            assert!(stderr.lines().any(is_it), "{stderr}");
        }
        assert_eq!((shop.asked().len(), git(&shop.rig, &["branch"]).trim()), (0, "* main"));
    });
}

#[test]
fn a_small_budget_holds_across_jobs_and_a_larger_one_goes_on() {
    harness::isolated(|| {
        let shop = Shop::new();
        shop.numbered(12);
        for _ in 0..2 {
            let results =
                Ran::of(&mut shop.batch(&["--jobs", "8", "--budget", "0.075"])).exits(3).lines();
            assert_eq!(results.len(), 12);
            assert_eq!(shop.asked().len(), 7);
        }
        let results = Ran::of(&mut shop.batch(&["--jobs", "8", "--budget", "5"])).exits(0).lines();
        results.iter().for_each(|result| shop.assert_done(result));
        let counted: f64 = results.iter().map(|result| result["cost_usd"].as_f64().unwrap()).sum();
        assert_eq!((shop.asked().len(), (counted / REPLY_USD).round()), (24, 24.0));
    });
}

#[test]
fn an_interrupted_task_goes_on_with_its_files_conversation_and_spend() {
    for signal in [Signal::INT, Signal::KILL] {
        harness::isolated(|| {
            let gate = Gate::new();
            let held = Reply::text("Never seen.").hold(&gate);
            let shop = Shop::with(move |_, before, _| (before == 1).then(|| held.clone()));
            shop.numbered(2);
            let mut batch = Started::new(&mut shop.batch(&["--jobs", "1"]));
            gate.wait_until_reached();
            assert!(Ran::of(&mut shop.batch(&[])).exits(2).stderr.contains("already under way"));
            kill_process(Pid::from_child(&batch.child), signal).unwrap();
            let left: Vec<_> = batch.by_ref().map(|result| result["status"].clone()).collect();
            let code = batch.child.wait().unwrap().code();
            if signal == Signal::INT {
                assert_eq!((code, left), (Some(130), vec![json!("unfinished"); 2]));
            }
            gate.release();

            let results = by_task(&Ran::of(&mut shop.batch(&[])).exits(0));
            shop.assert_done(&results[0]);
            assert!(results[0]["resumed_from"].is_string());
            assert!(results[0]["cost_usd"].as_f64().unwrap() >= 2.0 * REPLY_USD);
            assert_eq!(shop.asked().iter().filter(|task| *task == "t0").count(), 3);
            shop.assert_nothing_left();
        });
    }
}

#[test]
fn a_failure_is_retried_on_the_fallback_and_a_failed_check_or_own_cap_is_final() {
    harness::isolated(|| {
        let shop = Shop::with(|task, _, request| {
            (task == "a" && request.model != "spare"
                || task == "b" && request.last_tool_result().is_some())
            .then(|| Reply::status(400, "no"))
        });
        let spare = "[profiles.spare]\nagent = 'native'\nmodel = 'anthropic/spare'\n\
                     price = { input = 100, output = 0, cache_read = 0, cache_write = 0 }";
        shop.rig.write("../config.toml", spare);
        shop.tasks([
            json!({"id": "a"}),
            json!({"id": "b"}),
            json!({"id": "c", "check": "false"}),
            json!({"id": "d", "max_cost": REPLY_USD, "profile": "spare"}),
        ]);
        let args = ["--config", "../config.toml", "--fallback", "spare", "--retries", "1"];
        for _ in 0..2 {
            let results = by_task(&Ran::of(&mut shop.batch(&args)).exits(1));
            shop.assert_done(&results[0]);
            assert!(results[1..].iter().all(|result| result["status"] == "failed"), "{results:?}");
            assert_eq!(
                (&results[3]["ending"], &results[3]["role"]),
                (&json!("cost_cap"), &json!("spare"))
            );
            let requests = ["a", "b", "c", "d"]
                .map(|id| shop.asked().iter().filter(|task| *task == id).count());
            assert_eq!(requests, [3, 4, 3, 1]);
        }
    });
}

#[test]
fn tasks_that_a_bad_key_stopped_run_with_a_good_one() {
    harness::isolated(|| {
        let shop = Shop::new();
        shop.numbered(2);
        Ran::of(shop.batch(&[]).env("ANTHROPIC_API_KEY", "expired")).exits(1);
        Ran::of(&mut shop.batch(&[]))
            .exits(0)
            .lines()
            .iter()
            .for_each(|result| shop.assert_done(result));
    });
}

#[test]
fn a_failed_after_command_is_repeated_without_the_agent() {
    harness::isolated(|| {
        let shop = Shop::new();
        shop.numbered(1);
        let failed =
            Ran::of(&mut shop.batch(&["--after", "echo $ANTHROPIC_API_KEY; exit 7"])).exits(1);
        assert_eq!(failed.report()["status"], "unfinished");
        assert!(!format!("{failed:?}").contains(agentcore_testkit::KEY));
        let result =
            Ran::of(&mut shop.batch(&["--after", "cat > ~/result.json"])).exits(0).report();
        assert_eq!(
            serde_json::from_str::<Value>(&shop.rig.read("../home/result.json")).unwrap(),
            result
        );
        assert_eq!((shop.asked().len(), &result["cost_usd"]), (2, &json!(2.0 * REPLY_USD)));
    });
}

#[test]
fn a_review_gates_delivery_and_its_spend_is_the_tasks() {
    harness::isolated(|| {
        let shop = Shop::with(|_, _, request| {
            let finding = json!({"severity": "high", "category": "bug", "title": "It is bad", "body": "Very."});
            let findings: Vec<_> =
                request.contains("bad.txt").then_some(finding).into_iter().collect();
            let answer = json!({"summary": "Adds a file.", "size": "xs", "findings": findings});
            (!request.offers("write_file")).then(|| Reply::text(answer.to_string()))
        });
        shop.tasks(["bad", "good"].map(|id| json!({"id": id, "review": true})));
        let results = by_task(
            &Ran::of(&mut shop.batch(&["--after", "echo $AGENTCORE_TASK >> ~/after"])).exits(1),
        );
        assert_eq!(results[0]["message"], "the review has a finding of high severity: It is bad");
        shop.assert_done(&results[1]);
        assert_eq!(
            (&results[1]["review"]["complete"], shop.rig.read("../home/after")),
            (&json!(true), "good\n".into())
        );
        let counted: f64 = results.iter().map(|result| result["cost_usd"].as_f64().unwrap()).sum();
        assert!(shop.asked().len() > 4 && (counted - shop.billed_usd()).abs() < 1e-6);
    });
}

#[test]
fn the_limit_on_open_files_is_raised_or_too_many_jobs_are_refused() {
    harness::isolated(|| {
        let shop = Shop::new();
        shop.numbered(12);
        let batch = shop.batch(&["--jobs", "12", "--retries", "0"]);
        let under = |limit: &str| {
            let mut shell = program(
                &shop.rig,
                "sh",
                &["-c", &format!(r#"ulimit {limit} 64; exec "$@""#), "sh"],
            );
            Ran::of(shell.arg(batch.get_program()).args(batch.get_args()))
        };
        assert!(under("-n").exits(2).stderr.contains("open files"));
        under("-Sn").exits(0);
    });
}
