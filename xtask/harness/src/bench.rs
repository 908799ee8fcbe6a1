//! Measuring our code beside its peers, and reporting whether it meets its targets.
//!
//! ```no_run
//! use harness::bench::{Bench, Target, time};
//!
//! let bench = Bench::from_args("sort");
//! let numbers: Vec<usize> = (0..bench.scaled(100_000)).rev().collect();
//! bench
//!     .compare("reversed numbers", || time(|| numbers.clone().sort_unstable()))
//!     .peer("stable sort", Target::Ratio(2.0), || time(|| numbers.clone().sort()))
//!     .run(9);
//! ```

use std::time::{Duration, Instant};
use std::{env, fmt, hint};

use serde::Serialize;

/// How long `work` takes. Its result is dropped after the clock has stopped.
pub fn time<T>(work: impl FnOnce() -> T) -> Duration {
    let start = Instant::now();
    let _result = hint::black_box(work());
    start.elapsed()
}

/// One benchmark, with the options that `cargo xtask bench` gave it.
#[derive(Debug, Clone)]
pub struct Bench {
    name: String,
    scale: usize,
    json: bool,
}

impl Bench {
    /// Reads `--scale N` and `--json` from the process's arguments.
    pub fn from_args(name: &str) -> Self {
        let scale = env::args().skip_while(|argument| argument != "--scale").nth(1);
        Self {
            name: name.to_owned(),
            scale: scale.map_or(1, |scale| scale.parse().expect("--scale takes a whole number")),
            json: env::args().any(|argument| argument == "--json"),
        }
    }

    /// A workload's usual size times `--scale`.
    pub fn scaled(&self, size: usize) -> usize {
        size * self.scale
    }

    /// Starts a comparison. Each closure does the work once, checks the result, and returns what
    /// it measured, so that set-up stays off the clock.
    pub fn compare<'a, M: Measure>(
        &'a self,
        workload: &str,
        ours: impl FnMut() -> M + 'a,
    ) -> Comparison<'a, M> {
        Comparison {
            bench: self,
            workload: workload.to_owned(),
            peers: Vec::new(),
            runners: vec![Box::new(ours)],
        }
    }
}

/// A quantity of which less is better.
pub trait Measure {
    /// The unit of [`value`](Self::value).
    const UNIT: &'static str;
    /// The quantity as a number.
    fn value(self) -> f64;
}

impl Measure for Duration {
    const UNIT: &'static str = "ms";
    fn value(self) -> f64 {
        self.as_secs_f64() * 1e3
    }
}

/// An amount of memory.
#[derive(Debug, Clone, Copy)]
pub struct Kibibytes(pub f64);

impl Measure for Kibibytes {
    const UNIT: &'static str = "KiB";
    fn value(self) -> f64 {
        self.0
    }
}

/// What our median must reach, against one peer's.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    /// The peer's median is at least this many times ours.
    Ratio(f64),
    /// Our median exceeds the peer's by at most this many milliseconds.
    AddsAtMostMs(f64),
    /// The peer is shown only for comparison.
    None,
}

impl Target {
    fn is_met(self, ours: f64, theirs: f64) -> Option<bool> {
        match self {
            Self::Ratio(ratio) => Some(theirs >= ours * ratio),
            Self::AddsAtMostMs(limit) => Some(ours - theirs <= limit),
            Self::None => None,
        }
    }
}

/// Our code and its peers on one workload.
#[must_use = "nothing is measured until `run`"]
pub struct Comparison<'a, M> {
    bench: &'a Bench,
    workload: String,
    peers: Vec<(String, Target)>,
    /// Ours, then one for each peer.
    runners: Vec<Box<dyn FnMut() -> M + 'a>>,
}

impl<'a, M: Measure> Comparison<'a, M> {
    /// Adds a peer that does the same work.
    pub fn peer(mut self, name: &str, target: Target, run: impl FnMut() -> M + 'a) -> Self {
        self.peers.push((name.to_owned(), target));
        self.runners.push(Box::new(run));
        self
    }

    /// Warms everyone up once, measures `rounds` interleaved rounds, and prints a row for each peer.
    /// With `--scale`, the rounds are fewer by that factor, down to one.
    pub fn run(mut self, rounds: usize) -> Vec<Row> {
        assert!(rounds > 0 && !self.peers.is_empty(), "a comparison needs a round and a peer");
        let rounds = rounds.div_ceil(self.bench.scale);
        for runner in &mut self.runners {
            runner();
        }
        let count = self.runners.len();
        let mut samples = vec![Vec::new(); count];
        for round in 0..rounds {
            // The order rotates, so that nobody always inherits the same neighbour's caches.
            for index in (0..count).map(|turn| (round + turn) % count) {
                samples[index].push(self.runners[index]().value());
            }
        }

        let medians: Vec<f64> = samples.into_iter().map(median).collect();
        let ours = medians[0];
        let rows = self.peers.into_iter().zip(&medians[1..]).map(|((peer, target), &theirs)| Row {
            benchmark: self.bench.name.clone(),
            workload: self.workload.clone(),
            scale: self.bench.scale,
            rounds,
            unit: M::UNIT,
            ours,
            peer,
            theirs,
            ratio: theirs / ours,
            target,
            met: target.is_met(ours, theirs),
        });
        let print = |row: &Row| match self.bench.json {
            true => println!("{}", serde_json::to_string(row).expect("a row is plain data")),
            false => println!("{row}"),
        };
        rows.inspect(print).collect()
    }
}

impl<M> fmt::Debug for Comparison<'_, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Comparison").field("workload", &self.workload).finish_non_exhaustive()
    }
}

/// Our median beside one peer's.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Row {
    /// The benchmark's name.
    pub benchmark: String,
    /// What was done.
    pub workload: String,
    /// The factor on the workload's usual size.
    pub scale: usize,
    /// How many samples each median comes from.
    pub rounds: usize,
    /// The unit of both medians.
    pub unit: &'static str,
    /// Our median.
    pub ours: f64,
    /// The peer's name.
    pub peer: String,
    /// The peer's median.
    pub theirs: f64,
    /// Theirs over ours: above 1, we are ahead.
    pub ratio: f64,
    /// What we aim for.
    pub target: Target,
    /// Whether the target is met, if there is one.
    pub met: Option<bool>,
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { benchmark, workload, unit, ours, peer, theirs, ratio, .. } = self;
        write!(
            f,
            "{benchmark:<9} {workload:<44} ours {ours:>9.2} {unit}  {peer:>20} {theirs:>9.2} {unit}  "
        )?;
        match self.target {
            Target::Ratio(target) => write!(f, "{ratio:.2}x, target {target}x")?,
            Target::AddsAtMostMs(limit) => {
                write!(f, "adds {:.2} ms, target at most {limit} ms", ours - theirs)?
            }
            Target::None => write!(f, "{ratio:.2}x")?,
        }
        self.met.map_or(Ok(()), |met| f.write_str(if met { ": met" } else { ": NOT MET" }))
    }
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[(samples.len() - 1) / 2].midpoint(samples[samples.len() / 2])
}
