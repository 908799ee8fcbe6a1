//! Archives of a worker's home and workspace.
//!
//! Each boot of a worker has the directory `STATE/shutdown/BOOT/`, with a [`Manifest`] from the start and
//! `state.tar.gz` once it is sealed. The manifest says `complete` only when the whole archive is on disk.
//!
//! ```
//! use agentcore_grants::Environment;
//! use agentcore_worker::archive::{self, Boot, Contents};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let dir = tempfile::tempdir()?;
//! # let [state, home, work, copy] = ["state", "home", "work", "copy"].map(|name| dir.path().canonicalize().unwrap().join(name));
//! # for dir in [&home, &work] { std::fs::create_dir(dir)?; }
//! let boot = Boot::begin(&state, Contents::new(&home, &work), &Environment::new())?;
//! std::fs::write(work.join("notes.txt"), "kept")?;
//! boot.seal()?;
//!
//! assert!(archive::verify(&[&state], &[]).is_safe_to_clean());
//! archive::restore(&state, &copy)?;
//! assert_eq!(std::fs::read_to_string(copy.join("work/notes.txt"))?, "kept");
//! # Ok(()) }
//! ```

mod boot;
mod compress;
mod credentials;
mod error;
mod git;
mod manifest;
mod pack;
mod restore;
mod verify;

pub use boot::{Boot, Salvage, Sealed, salvage};
pub use error::ArchiveError;
pub use manifest::{Contents, MANIFEST_VERSION, Manifest, Seal, Status};
pub use restore::restore;
pub use verify::{BootVerdict, Verdict, WorkerVerdict, verify};

/// The directory of a worker's state that holds its boots.
const BOOTS: &str = "shutdown";
const MANIFEST: &str = "manifest.json";
const ARCHIVE: &str = "state.tar.gz";
/// The archive while it is written.
const PARTIAL: &str = "state.tar.gz.partial";
