//! Text that the user hands over in a file or on standard input.

use std::io::Read;
use std::path::Path;

use serde::de::DeserializeOwned;

use crate::failure::Failure;

/// No prompt or configuration is this long; a wrong file or an endless pipe may be.
const MAX_BYTES: u64 = 32 * 1024 * 1024;

/// Reads UTF-8 text, without the byte order mark and carriage returns that some editors add.
pub(crate) fn text(source: impl Read, what: &str) -> Result<String, Failure> {
    let mut bytes = Vec::new();
    let unreadable = |error| {
        Failure::new(format!("cannot read {what}: {error}"), "check the path and its permissions")
    };
    source.take(MAX_BYTES + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(Failure::new(
            format!("{what} is larger than {} MiB", MAX_BYTES >> 20),
            "shorten it",
        ));
    }
    let text = str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0'));
    let text =
        text.ok_or_else(|| Failure::new(format!("{what} is not UTF-8 text"), "save it as UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

pub(crate) fn file(path: &Path) -> Result<String, Failure> {
    let what = path.display().to_string();
    let unreadable = |error| {
        Failure::new(format!("cannot read {what}: {error}"), "check the path and its permissions")
    };
    text(std::fs::File::open(path).map_err(unreadable)?, &what)
}

pub(crate) fn json_file<T: DeserializeOwned>(path: &Path) -> Result<T, Failure> {
    serde_json::from_str(&file(path)?)
        .map_err(|error| Failure::new(format!("{}: {error}", path.display()), "correct the JSON"))
}
