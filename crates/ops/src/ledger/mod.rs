//! The durable record of what each session cost.

mod day;
mod entry;
mod error;
mod store;

use std::path::{Path, PathBuf};

use agentcore_types::Ending;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;

pub use entry::{Entry, LEDGER_VERSION};
pub use error::LedgerError;
use store::Writer;

/// A directory with one JSON line for each session, in a file for each UTC day.
///
/// Any number of threads and processes may use it at once, and any of them may be killed. A call
/// reads only the days that it concerns, so a long history slows neither appends nor budgets.
/// Calls block: from async code, use `spawn_blocking`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Ledger {
    dir: PathBuf,
}

/// The effect of [`Ledger::append`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Appended {
    /// The entry is on disk.
    Written,
    /// The ledger already had that session, and is unchanged.
    AlreadyThere,
}

impl Ledger {
    /// The ledger in `dir`, a directory of its own. Nothing is created before the first append.
    pub fn new(dir: impl Into<PathBuf>) -> Self {
        Self { dir: dir.into() }
    }

    /// Its directory.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Records a session once, so that after a crash it is safe to append the same one again.
    ///
    /// An earlier entry for it is looked for from the day on which the session started.
    /// Bad lines do not stop an append.
    pub fn append(&self, entry: &Entry) -> Result<Appended, LedgerError> {
        let line = checked_line(entry)?;
        let writer = Writer::lock(&self.dir)?;
        let own_date = utc_date(entry.time);
        for date in self.days_from(entry.started_at())?.filter(|date| *date != own_date) {
            if writer.read(date)?.find(&entry.session).is_some() {
                return Ok(Appended::AlreadyThere);
            }
        }
        let day = writer.read(own_date)?;
        if day.find(&entry.session).is_some() {
            return Ok(Appended::AlreadyThere);
        }
        writer.append(&day, &line)?;
        Ok(Appended::Written)
    }

    /// Records a session that the caller knows not to be there yet. It looks for none, so it takes no longer on a
    /// busy day.
    pub fn append_new(&self, entry: &Entry) -> Result<(), LedgerError> {
        let line = checked_line(entry)?;
        let writer = Writer::lock(&self.dir)?;
        writer.append(&writer.read_end(utc_date(entry.time))?, &line)
    }

    /// Changes the ending of a session that was judged after it was entered, as by a check, and says whether it has
    /// an entry. That is looked for from the day of `since`.
    pub fn amend_ending(
        &self,
        session: &str,
        since: Timestamp,
        ending: &Ending,
    ) -> Result<bool, LedgerError> {
        for date in self.days_from(since)? {
            let writer = Writer::lock(&self.dir)?;
            let day = writer.read(date)?;
            let Some((line, entry)) = day.find(session) else { continue };
            if entry.ending != ending.name() {
                let amended = Entry { ending: ending.name().to_owned(), ..entry }.to_line();
                let (before, after) = (&day.bytes[..line.start], &day.bytes[line.end..]);
                writer.replace(&day, &[before, &amended, b"\n", after].concat())?;
            }
            return Ok(true);
        }
        Ok(false)
    }

    /// The sessions that ended at or after `since`: day by day, and within a day as appended.
    ///
    /// A bad line fails the whole read, since a budget would undercount from a partial list.
    pub fn read_since(&self, since: Timestamp) -> Result<Vec<Entry>, LedgerError> {
        self.fold(since, Vec::new(), Vec::push)
    }

    /// Like [`read_since`](Self::read_since), but hands each entry to `add` instead of keeping all.
    pub fn fold<T>(
        &self,
        since: Timestamp,
        mut sum: T,
        mut add: impl FnMut(&mut T, Entry),
    ) -> Result<T, LedgerError> {
        for date in self.days_from(since)? {
            for entry in store::read(&self.dir, date)?.entries() {
                let entry = entry?;
                if entry.time >= since {
                    add(&mut sum, entry);
                }
            }
        }
        Ok(sum)
    }

    /// Drops the sessions that ended before `cutoff`, and returns their number. Bad lines are kept.
    pub fn trim_before(&self, cutoff: Timestamp) -> Result<usize, LedgerError> {
        let mut total = 0;
        for date in store::days(&self.dir)?.into_iter().filter(|date| *date <= utc_date(cutoff)) {
            // Locked for one day at a time, so that appends get their turn in a long trim.
            let writer = Writer::lock(&self.dir)?;
            let day = writer.read(date)?;
            let (kept, dropped) = day.without(|entry| entry.time < cutoff);
            if dropped > 0 {
                writer.replace(&day, &kept)?;
            }
            total += dropped;
        }
        Ok(total)
    }

    fn days_from(&self, time: Timestamp) -> Result<impl Iterator<Item = Date>, LedgerError> {
        let first = utc_date(time);
        Ok(store::days(&self.dir)?.into_iter().filter(move |date| *date >= first))
    }
}

fn checked_line(entry: &Entry) -> Result<Vec<u8>, LedgerError> {
    match entry.to_line() {
        _ if entry.session.is_empty() => Err(LedgerError::NoSession),
        line if line.len() > day::MAX_LINE_BYTES => {
            Err(LedgerError::TooLarge { bytes: line.len() })
        }
        line => Ok(line),
    }
}

fn utc_date(time: Timestamp) -> Date {
    Offset::UTC.to_datetime(time).date()
}
