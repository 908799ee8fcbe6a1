//! Changing files: an exact replacement, or a whole new text.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use agentcore_loop::{BoxError, Tool};
use memchr::memmem;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;

const MAX_EDITED_BYTES: u64 = 64 << 20;
const MAX_LINES_NAMED: usize = 10;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Edit {
    /// The file, absolute or relative to the workspace.
    path: String,
    /// The text to replace, exactly as the file has it: with its indentation, without line numbers.
    old_text: String,
    /// What takes its place.
    new_text: String,
    /// Replace every occurrence. Otherwise there must be exactly one.
    #[serde(default)]
    replace_all: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Contents {
    /// The file, absolute or relative to the workspace.
    path: String,
    /// The whole text of the file.
    content: String,
}

pub(super) fn edit_file(cwd: &Path) -> Tool {
    let description = "Replace an exact piece of text in a file. Read the file first, and quote \
        enough of it to match one place. Several edits in one reply are made in order.";
    blocking(cwd, "edit_file", description, |cwd, edit: Edit| {
        let path = cwd.join(&edit.path);
        let failed = |cause| format!("cannot edit {:?}: {cause}", edit.path);
        let (edited, lines) = edit.apply(&read(&path).map_err(failed)?)?;
        replace(&path, &edited).map_err(failed)?;
        Ok(format!("Edited {} at {lines}.", edit.path))
    })
}

pub(super) fn write_file(cwd: &Path) -> Tool {
    let description = "Create a file, with any missing folders, or replace all of one.";
    blocking(cwd, "write_file", description, |cwd, Contents { path, content }| {
        replace(&cwd.join(&path), content.as_bytes())
            .map_err(|cause| format!("cannot write {path:?}: {cause}"))?;
        Ok(format!("Wrote {} bytes to {path}.", content.len()))
    })
}

fn blocking<A: DeserializeOwned + JsonSchema + Send + 'static>(
    cwd: &Path,
    name: &str,
    description: &str,
    run: fn(&Path, A) -> Result<String, BoxError>,
) -> Tool {
    let cwd = cwd.to_owned();
    let tool = Tool::new(name, description, move |arguments: A, _| {
        let cwd = cwd.clone();
        async move { tokio::task::spawn_blocking(move || run(&cwd, arguments)).await? }
    });
    tool.sequential()
}

impl Edit {
    /// The edited file, and the lines that matched. Every other byte stays, in whatever encoding.
    fn apply(&self, file: &[u8]) -> Result<(Vec<u8>, String), String> {
        if self.old_text.is_empty() || self.old_text == self.new_text {
            return Err("old_text must not be empty, and must differ from new_text.".to_owned());
        }
        // The model never sees carriage returns, so it cannot quote them.
        let with_crlf = |text: &str| text.replace("\r\n", "\n").replace('\n', "\r\n");
        let first_ending = memchr::memchr(b'\n', file).map(|at| file[..at].ends_with(b"\r"));
        let mut forms = [
            (self.old_text.clone(), self.new_text.clone()),
            (with_crlf(&self.old_text), with_crlf(&self.new_text)),
        ];
        if first_ending == Some(true) {
            forms.reverse();
        }
        let found = forms.iter().find(|(old, _)| memmem::find(file, old.as_bytes()).is_some());
        let (old, new) = found.ok_or(
            "old_text is not in the file. Read it again, and copy the text with its whitespace.",
        )?;
        let places: Vec<usize> = memmem::find_iter(file, old.as_bytes()).collect();
        let lines = lines_of(file, &places);
        // Searched from the next byte, since a second match may overlap the first.
        if !self.replace_all && memmem::find(&file[places[0] + 1..], old.as_bytes()).is_some() {
            return Err(format!(
                "old_text matches more than once, from {lines}. Quote more, or set replace_all."
            ));
        }
        let (mut edited, mut copied) = (Vec::with_capacity(file.len() + new.len()), 0);
        for place in places {
            edited.extend_from_slice(&file[copied..place]);
            edited.extend_from_slice(new.as_bytes());
            copied = place + old.len();
        }
        edited.extend_from_slice(&file[copied..]);
        Ok((edited, lines))
    }
}

fn lines_of(file: &[u8], places: &[usize]) -> String {
    let line =
        |place: &usize| (memchr::memchr_iter(b'\n', &file[..*place]).count() + 1).to_string();
    let named = places.iter().take(MAX_LINES_NAMED).map(line).collect::<Vec<_>>().join(", ");
    match places.len() {
        1 => format!("line {named}"),
        ..=MAX_LINES_NAMED => format!("lines {named}"),
        all => format!("lines {named} and {} more", all - MAX_LINES_NAMED),
    }
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    if regular_file(path)?.len() > MAX_EDITED_BYTES {
        return Err(io::Error::other("it is larger than 64 MiB"));
    }
    fs::read(path)
}

fn regular_file(path: &Path) -> io::Result<fs::Metadata> {
    let metadata = Some(path.metadata()?).filter(fs::Metadata::is_file);
    metadata.ok_or_else(|| io::Error::other("it is not a regular file"))
}

/// Puts `content` at `path` in one step, so that a full disk or a kill leaves the old file whole.
fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let old = match regular_file(path) {
        Ok(old) => old,
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            path.parent().map(fs::create_dir_all).transpose()?;
            return fs::write(path, content);
        }
        Err(error) => return Err(error),
    };
    let path = path.canonicalize()?;
    // Renaming over a file would ignore that it is read-only.
    fs::OpenOptions::new().write(true).open(&path)?;
    let swap = || {
        let mut new = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
        new.write_all(content)?;
        new.as_file().set_permissions(Permissions::from_mode(old.mode()))?;
        new.persist(&path).map(drop).map_err(|error| error.error)
    };
    match swap() {
        // The file alone may be writable: granted by itself, or mounted.
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::PermissionDenied
                    | io::ErrorKind::ReadOnlyFilesystem
                    | io::ErrorKind::ResourceBusy
            ) =>
        {
            fs::write(&path, content)
        }
        outcome => outcome,
    }
}
