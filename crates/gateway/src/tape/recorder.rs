//! Writing a recording.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use agentcore_model::WireApi;
use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, StatusCode};
use serde::Serialize;
use tempfile::NamedTempFile;

use super::{Content, Cue, Header, Take, VERSION};
use crate::{Error, Tape, lock};

#[derive(Debug)]
pub(crate) struct Recorder {
    /// The destination, with no symbolic link in its directory.
    path: PathBuf,
    /// It has no name until the end, so a session that works beside the destination never sees it.
    /// After a failed write it is that error: a recording with a hole in it is not saved.
    spool: Mutex<io::Result<File>>,
}

impl Tape {
    /// Checks that a recording could be made at its path, which must be new. It writes nothing.
    pub fn check_destination(&self) -> Result<(), Error> {
        self.destination().map(drop)
    }

    fn destination(&self) -> Result<PathBuf, Error> {
        let find = || {
            let name = self.path.file_name().filter(|_| !self.path.is_dir());
            let name = name.ok_or(io::ErrorKind::IsADirectory)?;
            let path = directory_of(&std::path::absolute(&self.path)?).canonicalize()?.join(name);
            match path.symlink_metadata() {
                Ok(_) => Err(io::Error::new(io::ErrorKind::AlreadyExists, "it already exists")),
                Err(_) => Ok(path),
            }
        };
        find().map_err(|cause| Error::Record { path: self.path.clone(), cause })
    }
}

impl Recorder {
    pub(crate) fn create(tape: &Tape, api: WireApi) -> Result<Self, Error> {
        let path = tape.destination()?;
        let create = || {
            let mut spool = tempfile::tempfile_in(directory_of(&path))?;
            let workspace = tape.workspace.clone();
            write_line(&mut spool, &Header { agentcore_recording: VERSION, api, workspace })?;
            Ok(Self { path, spool: Mutex::new(Ok(spool)) })
        };
        create().map_err(|cause| Error::Record { path: tape.path.clone(), cause })
    }

    /// Adds a reply. `request` and `body` hold no secret by now.
    pub(crate) fn add(&self, request: Cue, status: StatusCode, headers: &HeaderMap, body: Vec<u8>) {
        let content_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let body = String::from_utf8(body).map_or_else(
            |binary| Content::Base64(BASE64_STANDARD.encode(binary.as_bytes())),
            Content::Text,
        );
        let content_type = content_type.map(str::to_owned);
        let take = Take { request, status: status.as_u16(), content_type, body };
        let mut spool = lock(&self.spool);
        if let Ok(Err(error)) = spool.as_mut().map(|file| write_line(file, &take)) {
            *spool = Err(error);
        }
    }

    /// Puts the recording at its destination, whole or not at all. If a file has appeared there, it goes beside that.
    pub(crate) fn save(&self) -> Result<(), Error> {
        let save = || {
            let mut spool = lock(&self.spool);
            let spool = spool.as_mut().map_err(|error| io::Error::other(error.to_string()))?;
            let directory = directory_of(&self.path);
            if directory.canonicalize()? != directory {
                return Err(io::Error::other("its directory has been replaced by a link"));
            }
            let mut file = NamedTempFile::with_prefix_in("recording-", directory)?;
            spool.rewind()?;
            io::copy(spool, file.as_file_mut())?;
            file.as_file().sync_all()?;
            let Err(failed) = file.persist_noclobber(&self.path) else { return Ok(()) };
            let (_, kept) = failed.file.keep()?;
            let cause = format!("{}; the recording is in {}", failed.error, kept.display());
            Err(io::Error::new(failed.error.kind(), cause))
        };
        save().map_err(|cause| Error::Record { path: self.path.clone(), cause })
    }
}

fn directory_of(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}

fn write_line(file: &mut File, value: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    file.write_all(&line)
}
