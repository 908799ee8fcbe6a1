//! A stored transcript, read back as events.

use std::fs::File;
use std::io::{self, Read};

use agentcore_types::Event;

use crate::backend::{Driver, Outbox, Turn};
use crate::session::{Cut, LineCutter, MAX_LINE_BYTES};
use crate::store::{self, StoreError, StoredSession};
use crate::{Error, Runner};

const CHUNK_BYTES: usize = 64 * 1024;

/// Reads what an agent printed, also while it is still printing.
pub struct Transcript {
    file: File,
    lines: LineCutter,
    driver: Box<dyn Driver>,
}

impl std::fmt::Debug for Transcript {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Transcript").field("file", &self.file).finish_non_exhaustive()
    }
}

impl Runner {
    /// Opens a session's transcript at its start.
    pub fn transcript(&self, session: &StoredSession) -> Result<Transcript, Error> {
        let driver = self.backend_for(&session.record().agent)?.driver(&Turn::default());
        let path = session.path().join(store::TRANSCRIPT);
        let file = File::open(&path).map_err(StoreError::at(&path))?;
        Ok(Transcript { file, lines: LineCutter::new(MAX_LINE_BYTES), driver })
    }
}

impl Transcript {
    /// The events of the next stretch, which may have none, or `None` at the present end of the file.
    pub fn read(&mut self) -> io::Result<Option<Vec<Event>>> {
        let mut chunk = vec![0; CHUNK_BYTES];
        let length = self.file.read(&mut chunk)?;
        let mut out = Outbox::default();
        self.lines.push(&chunk[..length], |cut| {
            if let Cut::Line(line) = cut {
                self.driver.read(&line, &mut out);
            }
        });
        Ok((length > 0).then_some(out.events))
    }
}
