//! Copying 100 commits onto a new base in a repository of 20,000 files, beside `git rebase` and `git replay`.

mod repository;

use std::cell::Cell;

use agentcore_workspace::{ReplayRequest, Repo, Settings};
use harness::bench::{Bench, Target, time};

use self::repository::git;

fn main() {
    let bench = Bench::from_args("replay");
    let scratch = tempfile::tempdir().expect("there is a temporary directory");
    let dir = repository::create(scratch.path(), 20_000, bench.scaled(100));
    let repo = Repo::discover(&dir, &Settings::isolated()).expect("it is a repository");
    git(&dir, "checkout -qf --detach topic");

    // Every round has a base of its own, so that nobody finds the objects of an earlier round in place.
    let round = Cell::new(0);
    let new_base = || {
        git(&dir, "checkout -q --detach main");
        std::fs::write(dir.join("round"), round.replace(round.get() + 1).to_string())
            .expect("it is writable");
        for step in ["add round", "commit -qm round", "tag -f onto", "checkout -q --detach topic"] {
            git(&dir, step);
        }
    };
    let check = |copy: &str| {
        assert_eq!(git(&dir, &format!("diff --name-only topic {copy}")), "d0/f0.rs\nround");
        assert_eq!(
            git(&dir, &format!("rev-list --count onto..{copy}")),
            bench.scaled(100).to_string()
        );
    };
    let measure = |work: &dyn Fn() -> String| {
        new_base();
        let mut copy = String::new();
        let elapsed = time(|| copy = work());
        check(&copy);
        assert_eq!(git(&dir, "status -s"), "");
        elapsed
    };
    let request = ReplayRequest::new("base", "topic", "onto");
    let candidate = |state: agentcore_workspace::Result<agentcore_workspace::ReplayState>| {
        state.expect("it can be replayed").candidate().expect("nothing conflicts").to_string()
    };
    let rebase = || git(&dir, "rebase -q --onto onto base") + "HEAD";
    bench
        .compare("with a checkout", || {
            measure(&|| candidate(repo.replay().and_then(|replay| replay.start(&request))))
        })
        .peer("git rebase", Target::Ratio(10.0), || measure(&rebase))
        .run(7);

    let replay = || {
        git(&dir, "replay --onto onto base..topic")
            .split(' ')
            .nth(2)
            .expect("it names the copy")
            .to_owned()
    };
    bench
        .compare("without a checkout", || measure(&|| candidate(repo.replay_commits(&request))))
        .peer("git replay", Target::Ratio(1.0), || measure(&replay))
        .run(7);
}
