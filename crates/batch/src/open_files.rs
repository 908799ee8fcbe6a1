//! The limit on open files, whose usual value suits a few sessions only.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::Problem;

/// A session's pipes, sockets, locks and logs, with room for its start and its connections.
const PER_SESSION: u64 = 48;
const LEAST_PER_SESSION: u64 = 16;
const BESIDES: u64 = 64;

/// Raises this process's limit as far as `sessions` need. No further, since sessions inherit it.
pub(crate) fn make_room(sessions: usize) -> Result<(), Problem> {
    let needed = |each: u64| each.saturating_mul(sessions as u64).saturating_add(BESIDES);
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = needed(PER_SESSION).min(maximum.unwrap_or(u64::MAX));
    let mut limit = current.unwrap_or(u64::MAX);
    if limit < wanted
        && setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum }).is_ok()
    {
        limit = wanted;
    }
    if limit < needed(LEAST_PER_SESSION) {
        return Err(Problem::with(
            format!(
                "{sessions} sessions at once need more than the {limit} open files that are allowed"
            ),
            "run fewer at once (--jobs N), or raise the hard limit (ulimit -Hn)",
        ));
    }
    Ok(())
}
