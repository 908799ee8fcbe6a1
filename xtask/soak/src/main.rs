//! `cargo xtask soak`: many sessions at once, under faults. See `docs/development.md`.

#![expect(clippy::print_stdout, reason = "this is a command")]

mod disk;
mod judge;
mod plan;
mod resources;
mod session;
mod stage;

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Parser;
use futures::StreamExt;
use harness::Isolation;

use crate::judge::Judge;
use crate::plan::Plan;
use crate::resources::Resources;
use crate::stage::Stage;

/// How many broken promises are printed.
const MAX_SHOWN: usize = 20;

/// Runs sessions under cancels, kills, cut streams and a full disk
#[derive(Parser, Clone, Copy)]
#[command(bin_name = "cargo xtask soak")]
struct Options {
    /// How many sessions to run, after a first round that warms the process up
    #[arg(long, value_name = "N", default_value = "5000")]
    sessions: usize,
    /// How many run at a time
    #[arg(long, value_name = "N", default_value = "100")]
    at_once: NonZeroUsize,
    /// Decides each session's faults
    #[arg(long, value_name = "N", default_value = "1")]
    seed: u64,
}

fn main() {
    soak_in_isolation(Options::parse());
}

fn soak_in_isolation(options: Options) {
    let time_limit = Duration::from_secs(300 + options.sessions as u64);
    // Room for the sessions that run, and for those that met a full disk, which are kept to the end.
    let mebibytes = 4 + options.at_once.get() / 8 + options.sessions / 40;
    Isolation::new().small_disk(mebibytes).timeout(time_limit).run(|| {
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        // Spare threads would otherwise be counted for ten seconds more.
        runtime.enable_all().thread_keep_alive(Duration::from_millis(200));
        let runtime = runtime.build().expect("a runtime can be made");
        runtime.block_on(soak(options)).unwrap_or_else(|error| panic!("{error:#}"));
    });
}

async fn soak(Options { sessions, at_once, seed }: Options) -> Result<()> {
    let stage = Stage::new()?.into();
    let at_once = at_once.get();
    let mut random = fastrand::Rng::with_seed(seed);
    let mut start = Resources::now()?;

    let (_, mut broken) = round(&stage, Plan::deal(at_once, at_once, &mut random), at_once).await?;
    let warm = Resources::once_back_at(&start.but_for_memory()).await?;
    broken.extend(warm.beyond(&start.but_for_memory()));
    start.allow_warm_up(&warm);

    let began = Instant::now();
    let (counts, more) = round(&stage, Plan::deal(sessions, at_once, &mut random), at_once).await?;
    broken.extend(more);
    println!("{sessions} sessions, {at_once} at a time, seed {seed}: {:.0?}\n", began.elapsed());
    counts.into_iter().for_each(|(what, count)| println!("{count:>7}  {what}"));

    let end = Resources::once_back_at(&start).await?;
    println!("\n{}", start.beside(&end));
    broken.extend(end.beyond(&start));
    let shown = broken[..broken.len().min(MAX_SHOWN)].join("\n");
    ensure!(broken.is_empty(), "{} promises were broken:\n{shown}", broken.len());
    println!("Every session had one truthful ending, and nothing was left behind.");
    Ok(())
}

/// Runs the plans, and gives what was counted and each promise that was broken.
async fn round(
    stage: &std::sync::Arc<Stage>,
    plans: Vec<Plan>,
    at_once: usize,
) -> Result<(BTreeMap<String, usize>, Vec<String>)> {
    let mut judge = Judge::default();
    let tasks = plans.into_iter().map(|plan| tokio::spawn(session::run(stage.clone(), plan)));
    let mut running = futures::stream::iter(tasks).buffer_unordered(at_once);
    while let Some(seen) = running.next().await {
        judge.session(seen??);
    }
    judge.conclude(stage.runner.store())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_soak_keeps_every_promise() {
        soak_in_isolation(Options::parse_from(["soak", "--sessions=80", "--at-once=16"]));
    }
}
