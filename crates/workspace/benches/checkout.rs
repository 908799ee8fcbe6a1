//! Making a workspace of 20,000 files, fresh and from a released one, beside `git worktree add`.

mod repository;

use agentcore_workspace::{Acquire, Provider, Repo, Settings, Worktrees};
use harness::bench::{Bench, Target, time};

use self::repository::git;

fn main() {
    let bench = Bench::from_args("checkout");
    let scratch = tempfile::tempdir().expect("there is a temporary directory");
    let files = bench.scaled(20_000);
    let dir = repository::create(scratch.path(), files, 100);
    let repo = Repo::discover(&dir, &Settings::isolated()).expect("it is a repository");
    let is_complete = |checkout: &std::path::Path| {
        assert_eq!(git(checkout, "status -s --ignored"), "");
        assert_eq!(git(checkout, "ls-files").lines().count(), files);
    };
    // Nothing is deleted between rounds: ext4 is slow to make files where many have just been removed.
    let round = std::cell::Cell::new(0);
    let next = || format!("w{}", round.replace(round.get() + 1));
    let peer = || {
        let name = next();
        let elapsed =
            time(|| git(&dir, &format!("-c checkout.workers=2 worktree add -qd ../{name} main")));
        is_complete(&scratch.path().join(name));
        elapsed
    };
    let provider =
        Worktrees::new(&repo, &scratch.path().join("home")).expect("the directory is writable");
    let acquire = |from: &str| {
        let (request, mut workspace) = (Acquire::new(next()).from(from), None);
        let elapsed = time(|| workspace = provider.acquire(&request).ok());
        let workspace = workspace.expect("it was acquired");
        is_complete(&workspace.info().path);
        (elapsed, workspace)
    };
    bench
        .compare("fresh", || acquire("main").0)
        .peer("git worktree add", Target::Ratio(2.0), peer)
        .run(5);

    // Each round starts at the other branch, so 101 files differ from the spare's.
    let mut starts = ["main", "topic"].into_iter().cycle();
    let reuse = || {
        let (elapsed, workspace) = acquire(starts.next().expect("it cycles"));
        workspace.release().expect("it can be released");
        elapsed
    };
    bench.compare("reused", reuse).peer("git worktree add", Target::Ratio(10.0), peer).run(5);
}
