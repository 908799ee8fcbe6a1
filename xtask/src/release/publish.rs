//! Uploading, one crate at a time: `cargo publish --workspace` neither resumes nor waits out a rate limit.

use std::thread;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};

use crate::process::cargo;
use crate::workspace::Package;

/// Also the margin for a clock that runs ahead of the registry's.
const SHORTEST_WAIT: Duration = Duration::from_secs(60);
/// How long crates.io takes to allow one more new crate.
const DEFAULT_WAIT: Duration = Duration::from_secs(10 * 60);
const MOST_WAITS_PER_CRATE: usize = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Attempt {
    /// A version that the registry already has is not this commit's.
    First,
    /// An earlier run may have uploaded some.
    Resumed,
}

#[derive(Debug, PartialEq, Eq)]
enum Answer {
    Accepted,
    AlreadyThere,
    RetryAfter(Duration),
    Failed,
}

pub(super) fn to_crates_io(order: &[&Package], attempt: Attempt) -> Result<()> {
    order.iter().try_for_each(|package| {
        let name = &package.name;
        persist(attempt, || upload(name), thread::sleep)
            .with_context(|| format!("cannot publish {name}"))
    })
}

fn upload(name: &str) -> Result<Answer> {
    eprintln!("publishing {name}");
    // The dry run has built it, and cargo would build it again after every wait.
    let flags = ["--locked", "--no-verify", "--registry=crates-io", "--package", name];
    let output = cargo("publish").args(flags).output()?;
    let said = String::from_utf8_lossy(&output.stderr);
    eprint!("{said}");
    Ok(if output.status.success() { Answer::Accepted } else { refusal(&said, SystemTime::now()) })
}

fn persist(
    attempt: Attempt,
    mut upload: impl FnMut() -> Result<Answer>,
    mut sleep: impl FnMut(Duration),
) -> Result<()> {
    let mut waits = 0;
    loop {
        match upload()? {
            Answer::Accepted => return Ok(()),
            Answer::AlreadyThere if attempt == Attempt::Resumed => return Ok(()),
            Answer::AlreadyThere => {
                bail!("crates.io had this version before this release began: see whose it is")
            }
            Answer::RetryAfter(wait) if waits < MOST_WAITS_PER_CRATE => {
                eprintln!("waiting {} s for the rate limit of crates.io", wait.as_secs());
                waits += 1;
                sleep(wait);
            }
            Answer::RetryAfter(_) | Answer::Failed => {
                bail!("the cause is above; once it is mended, the same command publishes the rest")
            }
        }
    }
}

/// Reads what a failed `cargo publish` printed.
fn refusal(said: &str, now: SystemTime) -> Answer {
    if said.contains("already exists on") || said.contains("is already uploaded") {
        return Answer::AlreadyThere;
    }
    if !said.contains("status 429") {
        return Answer::Failed;
    }
    let date = said
        .split_once("try again after ")
        .and_then(|(_, rest)| httpdate::parse_http_date(rest.split_inclusive("GMT").next()?).ok());
    Answer::RetryAfter(
        date.map_or(DEFAULT_WAIT, |date| {
            date.duration_since(now).unwrap_or_default() + SHORTEST_WAIT
        }),
    )
}

#[cfg(test)]
mod tests {
    use super::Answer::{Accepted, AlreadyThere, Failed, RetryAfter};
    use super::*;

    #[test]
    fn refusals_are_told_apart() {
        let now = httpdate::parse_http_date("Thu, 12 Dec 2024 14:20:00 GMT").unwrap();
        let limit = "the remote server responded with an error (status 429 Too Many Requests)";
        let until =
            |time| format!("{limit}: Please try again after Thu, 12 Dec 2024 {time} GMT or");
        for (said, answer) in [
            (&*until("14:24:00"), RetryAfter(Duration::from_secs(300))),
            (&*until("14:19:00"), RetryAfter(SHORTEST_WAIT)),
            (limit, RetryAfter(DEFAULT_WAIT)),
            ("error: crate a@0.1.0 already exists on crates.io index", AlreadyThere),
            ("(status 400 Bad Request): crate version `0.1.0` is already uploaded", AlreadyThere),
            ("Packaged 429 files\nerror: no token found", Failed),
        ] {
            assert_eq!(refusal(said, now), answer, "{said}");
        }
    }

    /// Whether the crate counts as published, and how often it waited.
    fn after(attempt: Attempt, answers: impl IntoIterator<Item = Answer>) -> (bool, usize) {
        let (mut answers, mut waits) = (answers.into_iter(), 0);
        let outcome = persist(attempt, || Ok(answers.next().unwrap()), |_| waits += 1);
        (outcome.is_ok(), waits)
    }

    #[test]
    fn a_rate_limit_is_waited_out_but_not_for_ever() {
        let limited = || RetryAfter(DEFAULT_WAIT);
        assert_eq!(after(Attempt::First, [limited(), limited(), Accepted]), (true, 2));
        let endless = std::iter::repeat_with(limited);
        assert_eq!(after(Attempt::First, endless), (false, MOST_WAITS_PER_CRATE));
        assert_eq!(after(Attempt::Resumed, [Failed]), (false, 0));
    }

    #[test]
    fn only_a_resumed_release_passes_over_what_is_there() {
        assert_eq!(after(Attempt::Resumed, [AlreadyThere]), (true, 0));
        assert_eq!(after(Attempt::First, [AlreadyThere]), (false, 0));
    }
}
