//! A running session: the caller's handle, and the task that supervises the agent.

mod answer;
mod clock;
mod course;
mod handle;
mod lines;
mod pipes;
mod supervisor;
mod tally;
mod verdict;

pub(crate) use answer::AnswerSchema;
pub(crate) use course::{Course, Rules};
pub(crate) use handle::Caller;
pub use handle::{Control, ControlError, Session};
pub use lines::MAX_LINE_BYTES;
pub(crate) use lines::{Cut, LineCutter};
pub(crate) use supervisor::{Parts, Supervisor};
