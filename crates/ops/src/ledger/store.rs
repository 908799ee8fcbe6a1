//! The ledger's directory: its lock, and writes that survive a crash.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use jiff::civil::Date;

use super::LedgerError;
use super::day::Day;

/// Never replaced or removed, unlike the days' files, so that everyone locks the same thing.
const LOCK: &str = "lock";
/// Collects what interrupted appends left behind.
const QUARANTINE: &str = "torn";
/// The next contents of a day. Only the lock's holder writes it, so a crash leaves at most one.
const STAGING: &str = "staging";
/// Enough of a day's end to hold its last line, unless that is unusually long.
const END_BYTES: u64 = 16 * 1024;

/// The days that have a file, oldest first.
pub(super) fn days(dir: &Path) -> Result<Vec<Date>, LedgerError> {
    let mut days = Vec::new();
    for file in
        unless_missing(fs::read_dir(dir)).map_err(LedgerError::at(dir))?.into_iter().flatten()
    {
        let name = file.map_err(LedgerError::at(dir))?.file_name();
        let date = name.to_str().and_then(|name| name.strip_suffix(".jsonl")?.parse::<Date>().ok());
        days.extend(date.filter(|date| name == *file_name(*date)));
    }
    days.sort_unstable();
    Ok(days)
}

/// Reads a day while nobody writes it. Creates nothing.
pub(super) fn read(dir: &Path, date: Date) -> Result<Day, LedgerError> {
    let path = dir.join(LOCK);
    let shared = |file: File| file.lock_shared().map(|()| Lock(file));
    let _lock =
        unless_missing(File::open(&path).and_then(shared)).map_err(LedgerError::at(&path))?;
    read_unlocked(dir, date)
}

/// The sole right to change the directory, among all threads and processes.
pub(super) struct Writer<'a> {
    dir: &'a Path,
    _lock: Lock,
}

impl<'a> Writer<'a> {
    pub(super) fn lock(dir: &'a Path) -> Result<Self, LedgerError> {
        DirBuilder::new().recursive(true).mode(0o700).create(dir).map_err(LedgerError::at(dir))?;
        let path = dir.join(LOCK);
        let exclusive = |file: File| file.lock().map(|()| Lock(file));
        let lock = private()
            .append(true)
            .open(&path)
            .and_then(exclusive)
            .map_err(LedgerError::at(&path))?;
        Ok(Self { dir, _lock: lock })
    }

    pub(super) fn read(&self, date: Date) -> Result<Day, LedgerError> {
        read_unlocked(self.dir, date)
    }

    /// The last lines of a day, which is all that an append needs.
    pub(super) fn read_end(&self, date: Date) -> Result<Day, LedgerError> {
        let path = self.dir.join(file_name(date));
        let read = |mut file: File| {
            let (start, mut bytes) = (file.metadata()?.len().saturating_sub(END_BYTES), Vec::new());
            file.seek(SeekFrom::Start(start))?;
            file.read_to_end(&mut bytes).map(|_| (start, bytes))
        };
        let end = unless_missing(File::open(&path).and_then(read));
        let (start, bytes) = end.map_err(LedgerError::at(&path))?.unwrap_or_default();
        let cut = match memchr::memchr(b'\n', bytes.trim_ascii_end()) {
            _ if start == 0 => 0,
            Some(newline) => newline + 1,
            None => return self.read(date),
        };
        Ok(Day { path, offset: start + cut as u64, bytes: bytes[cut..].to_vec() })
    }

    /// Adds a line to `day`, first moving a torn tail aside so that it never becomes a middle line.
    pub(super) fn append(&self, day: &Day, line: &[u8]) -> Result<(), LedgerError> {
        let torn_at = day.torn_tail();
        let (whole, torn) = day.bytes.split_at(torn_at.unwrap_or(day.bytes.len()));
        if torn_at.is_some() {
            let path = self.dir.join(QUARANTINE);
            let quarantine = private().append(true).open(&path);
            quarantine
                .and_then(|file| write_synced(file, &[torn, b"\n"].concat()))
                .map_err(LedgerError::at(&path))?;
        }

        let separator: &[u8] =
            if whole.last().is_none_or(|last| *last == b'\n') { b"" } else { b"\n" };
        let length = day.offset + whole.len() as u64;
        let write = || {
            let file = private().append(true).open(&day.path)?;
            if torn_at.is_some() {
                file.set_len(length)?;
            }
            write_synced(file, &[separator, line, b"\n"].concat())?;
            if length == 0 { self.sync_names() } else { Ok(()) }
        };
        write().map_err(LedgerError::at(&day.path))
    }

    /// Gives `day` new contents in one step, or removes it if there are none.
    pub(super) fn replace(&self, day: &Day, contents: &[u8]) -> Result<(), LedgerError> {
        let write = || {
            if contents.is_empty() {
                fs::remove_file(&day.path)?;
            } else {
                let staging = self.dir.join(STAGING);
                write_synced(private().write(true).truncate(true).open(&staging)?, contents)?;
                fs::rename(staging, &day.path)?;
            }
            self.sync_names()
        };
        write().map_err(LedgerError::at(&day.path))
    }

    fn sync_names(&self) -> io::Result<()> {
        File::open(self.dir)?.sync_all()
    }
}

struct Lock(File);

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough: a process forked meanwhile shares the lock until it closes its copy.
        let _ = self.0.unlock();
    }
}

fn file_name(date: Date) -> String {
    format!("{date}.jsonl")
}

fn read_unlocked(dir: &Path, date: Date) -> Result<Day, LedgerError> {
    let path = dir.join(file_name(date));
    let bytes = unless_missing(fs::read(&path)).map_err(LedgerError::at(&path))?;
    Ok(Day { path, offset: 0, bytes: bytes.unwrap_or_default() })
}

fn private() -> OpenOptions {
    let mut options = File::options();
    options.create(true).mode(0o600);
    options
}

fn write_synced(mut file: File, bytes: &[u8]) -> io::Result<()> {
    file.write_all(bytes)?;
    file.sync_data()
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
