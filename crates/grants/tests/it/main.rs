//! The rules of grants, each with what it allows and what it refuses.
#![allow(clippy::unwrap_used)]

mod names;
mod network;
mod paths;
mod placements;
mod vcs;

use std::fs;
use std::path::PathBuf;

use agentcore_grants::{Ask, Environment, Grants, Policy, Refusal, RefusalKind};

/// A scratch directory with a `project` in it.
struct Disk(tempfile::TempDir);

impl Disk {
    /// A path that ends in `/` is a directory.
    fn with(paths: &str) -> Self {
        let disk = Self(tempfile::tempdir().unwrap());
        for path in paths.split_whitespace().chain(["project/"]) {
            let (directory, file) = path.rsplit_once('/').unwrap();
            fs::create_dir_all(disk.path(directory)).unwrap();
            if !file.is_empty() {
                fs::write(disk.path(path), "").unwrap();
            }
        }
        disk
    }

    fn path(&self, relative: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(relative)
    }

    fn link(&self, link: &str, destination: &str) {
        std::os::unix::fs::symlink(self.path(destination), self.path(link)).unwrap();
    }

    fn grants(&self) -> Grants {
        Grants::new().write(self.path("project"))
    }

    fn ask(&self) -> Ask {
        Ask::new(self.path("project"))
    }

    fn verify(&self, grants: Grants) -> Result<Policy, Refusal> {
        verify(grants, &self.ask())
    }
}

fn verify(grants: Grants, ask: &Ask) -> Result<Policy, Refusal> {
    grants.verify(ask, &Environment::new())
}

#[track_caller]
fn assert_refused(result: Result<Policy, Refusal>, kind: RefusalKind, mentions: &str) {
    let refusal = result.unwrap_err();
    assert_eq!(refusal.kind(), kind, "{refusal}");
    assert!(refusal.to_string().contains(mentions), "{refusal}");
}
