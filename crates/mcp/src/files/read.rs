//! `read_file`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{FileError, Roots, clip, push_line};

pub(super) const DESCRIPTION: &str = "Read a text file. Each line comes after its number and a tab. \
    A long file is cut short, with a note that gives the offset to go on from.";

const DEFAULT_LINES: u64 = 2000;
const MAX_LINE_BYTES: usize = 32 << 10;

/// The arguments of `read_file`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadFile {
    /// The file, absolute or relative to the workspace.
    pub path: String,
    /// The first line to give, counted from 1.
    pub offset: Option<u64>,
    /// How many lines to give; 2000 by default.
    pub limit: Option<u64>,
}

impl Roots {
    /// Numbered lines of a text file.
    pub fn read_file(&self, input: &ReadFile) -> Result<String, FileError> {
        let path = &input.path;
        let (_, file) = self.open(path)?;
        if !file.metadata().map_err(FileError::io(path))?.is_file() {
            return Err(FileError::NotAFile(path.into()));
        }
        let mut file = BufReader::with_capacity(64 << 10, file);
        let start = file.fill_buf().map_err(FileError::io(path))?;
        if start.contains(&0) {
            return Err(FileError::Binary(path.into()));
        }
        if start.starts_with("\u{feff}".as_bytes()) {
            file.consume(3);
        }
        let (first, count) = (input.offset.unwrap_or(1), input.limit.unwrap_or(DEFAULT_LINES));
        numbered(file, first.max(1), count).map_err(FileError::io(path))
    }
}

fn numbered(mut file: BufReader<File>, first: u64, count: u64) -> io::Result<String> {
    let (mut answer, mut line, mut number) = (String::new(), Vec::new(), 1);
    while number < first && file.skip_until(b'\n')? > 0 {
        number += 1;
    }
    while (&mut file).take(MAX_LINE_BYTES as u64 + 4).read_until(b'\n', &mut line)? > 0 {
        if !line.ends_with(b"\n") {
            file.skip_until(b'\n')?;
        }
        let text = format!("{number}\t{}", clip(&line, MAX_LINE_BYTES));
        if number.saturating_sub(first) >= count || !push_line(&mut answer, &text) {
            return Ok(answer + &format!("[truncated: go on with offset {number}]\n"));
        }
        number += 1;
        line.clear();
    }
    Ok(if answer.is_empty() { format!("[the file has {} lines]\n", number - 1) } else { answer })
}
