//! An error as the user sees it: a cause, then a remedy.

use std::process::ExitCode;

use crate::render::style::{BAD, HINT};
use crate::render::text::inert;

/// Bad usage or a refusal: nothing was started.
const REFUSED: u8 = 2;

#[derive(Debug)]
pub(crate) struct Failure {
    pub(crate) cause: String,
    pub(crate) remedy: Option<String>,
    status: u8,
}

pub(crate) type Outcome = Result<ExitCode, Failure>;

impl Failure {
    pub(crate) fn new(cause: impl ToString, remedy: impl Into<String>) -> Self {
        Self::of(cause, Some(remedy.into()))
    }

    pub(crate) fn of(cause: impl ToString, remedy: Option<String>) -> Self {
        Self { cause: cause.to_string(), remedy, status: REFUSED }
    }

    pub(crate) fn cause(&self) -> &str {
        &self.cause
    }

    pub(crate) fn with_status(self, status: u8) -> Self {
        Self { status, ..self }
    }

    pub(crate) fn report(self) -> ExitCode {
        if !self.cause.is_empty() {
            anstream::eprintln!("{BAD}error:{BAD:#} {}", inert(&self.cause));
        }
        if let Some(remedy) = &self.remedy {
            anstream::eprintln!("{HINT}remedy:{HINT:#} {}", inert(remedy));
        }
        ExitCode::from(self.status)
    }
}

/// Lets `?` turn these errors, each of which has a `remedy` method, into a [`Failure`].
macro_rules! failures_from {
    ($($error:ty),+ $(,)?) => {$(
        impl From<$error> for $crate::failure::Failure {
            fn from(error: $error) -> Self {
                Self::of(&error, error.remedy())
            }
        }
    )+};
}
pub(crate) use failures_from;

failures_from!(
    agentcore::agent::Error,
    agentcore::agent::store::StoreError,
    agentcore::task::Error
);

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        // A reader such as `head` has had enough, which needs no message.
        let cause = if error.kind() == std::io::ErrorKind::BrokenPipe {
            String::new()
        } else {
            error.to_string()
        };
        Self::of(cause, None).with_status(1)
    }
}
