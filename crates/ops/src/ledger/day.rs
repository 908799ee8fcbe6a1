//! The contents of one day's file. Nothing here does I/O.

use std::ops::Range;
use std::path::PathBuf;

use memchr::{memchr, memchr_iter, memmem, memrchr};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Entry, LEDGER_VERSION, LedgerError};

pub(super) const MAX_LINE_BYTES: usize = 1024 * 1024;

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

pub(super) struct Day {
    pub(super) path: PathBuf,
    /// Where in the file `bytes` begin, which is at the start of a line.
    pub(super) offset: u64,
    pub(super) bytes: Vec<u8>,
}

/// Where a line lies in the file, its newline included.
type Line = Range<usize>;

enum Fault {
    Malformed(String),
    Version(u32),
}

impl Day {
    /// Every entry in order. A torn tail is passed over, and any other bad line is an error.
    pub(super) fn entries(&self) -> impl Iterator<Item = Result<Entry, LedgerError>> {
        let end = self.torn_tail().unwrap_or(self.bytes.len());
        let lines = self.lines().take_while(move |line| line.start < end).zip(1..);
        lines.filter(|(line, _)| !self.text(line).is_empty()).map(|(range, line)| {
            self.parse(&range).map_err(|fault| match fault {
                Fault::Malformed(cause) => {
                    LedgerError::BadLine { path: self.path.clone(), line, cause }
                }
                Fault::Version(version) => {
                    LedgerError::OtherVersion { path: self.path.clone(), line, version }
                }
            })
        })
    }

    /// Where the last line starts, if it is not whole JSON: what an interrupted append leaves.
    pub(super) fn torn_tail(&self) -> Option<usize> {
        let line = self.line_around(self.bytes.trim_ascii_end().len().checked_sub(1)?);
        let text = self.text(&line);
        let is_torn = (1..=MAX_LINE_BYTES).contains(&text.len())
            && serde_json::from_slice::<IgnoredAny>(text).is_err();
        is_torn.then_some(line.start)
    }

    /// The entry with this session id, and its line. Only lines that mention the id are parsed.
    pub(super) fn find(&self, session: &str) -> Option<(Line, Entry)> {
        let quoted = serde_json::Value::from(session).to_string();
        memmem::find_iter(&self.bytes, &quoted).map(|at| self.line_around(at)).find_map(|line| {
            let entry = self.parse(&line).ok().filter(|entry| entry.session == session)?;
            Some((line, entry))
        })
    }

    /// The file without the entries that `unwanted` picks, and their number. All other bytes stay.
    pub(super) fn without(&self, unwanted: impl Fn(&Entry) -> bool) -> (Vec<u8>, usize) {
        let (mut kept, mut dropped) = (Vec::new(), 0);
        for line in self.lines() {
            if self.parse(&line).is_ok_and(|entry| unwanted(&entry)) {
                dropped += 1;
            } else {
                kept.extend_from_slice(&self.bytes[line]);
            }
        }
        (kept, dropped)
    }

    fn lines(&self) -> impl Iterator<Item = Line> {
        let ends =
            memchr_iter(b'\n', &self.bytes).map(|newline| newline + 1).chain([self.bytes.len()]);
        ends.scan(0, |start, end| Some(std::mem::replace(start, end)..end))
    }

    fn line_around(&self, at: usize) -> Line {
        let start = memrchr(b'\n', &self.bytes[..at]).map_or(0, |newline| newline + 1);
        start..memchr(b'\n', &self.bytes[at..]).map_or(self.bytes.len(), |newline| at + newline + 1)
    }

    fn text(&self, line: &Line) -> &[u8] {
        let bytes = &self.bytes[line.clone()];
        bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes).trim_ascii()
    }

    fn parse(&self, line: &Line) -> Result<Entry, Fault> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }

        let bytes = self.text(line);
        if bytes.len() > MAX_LINE_BYTES {
            return Err(Fault::Malformed(format!("it is longer than {MAX_LINE_BYTES} bytes")));
        }
        let text = str::from_utf8(bytes).map_err(|error| Fault::Malformed(error.to_string()))?;
        match serde_json::from_str::<Entry>(text) {
            Ok(entry) if entry.version == LEDGER_VERSION => Ok(entry),
            Ok(entry) => Err(Fault::Version(entry.version)),
            Err(error) => match serde_json::from_str(text) {
                Ok(Versioned { version }) if version != LEDGER_VERSION => {
                    Err(Fault::Version(version))
                }
                // The parser saw one line, so its own line number would mislead.
                _ => Err(Fault::Malformed(
                    error.to_string().replace("at line 1 column", "at column"),
                )),
            },
        }
    }
}
