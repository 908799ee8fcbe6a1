//! Text that the user hands over in a file or on standard input.

use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::path::Path;

use agentcore::types::text;
use serde::de::DeserializeOwned;

use crate::failure::Failure;

pub(crate) fn stdin() -> Result<String, Failure> {
    text::read(io::stdin()).map_err(|error| unreadable("standard input", &error))
}

pub(crate) fn file(path: &Path) -> Result<String, Failure> {
    text::read_file(path).map_err(|error| unreadable(path.display(), &error))
}

pub(crate) fn json_file<T: DeserializeOwned>(path: &Path) -> Result<T, Failure> {
    serde_json::from_str(&file(path)?)
        .map_err(|error| Failure::new(format!("{}: {error}", path.display()), "correct the JSON"))
}

pub(crate) fn unreadable(what: impl Display, error: &io::Error) -> Failure {
    let remedy = match error.kind() {
        ErrorKind::FileTooLarge => "shorten it",
        ErrorKind::InvalidData => "save it as UTF-8",
        _ => "check the path and its permissions",
    };
    Failure::new(format!("cannot read {what}: {error}"), remedy)
}
