//! Ignore rules, as a chain that the threads of a walk can share.

use std::path::Path;

use gix::glob::pattern::Case;
use gix::ignore::Search;

use crate::disk;
use crate::error::Result;
use crate::git::Git;

/// The rules of one directory, before those of the directories above it.
pub(super) struct Rules<'a> {
    own: Search,
    outer: Option<&'a Rules<'a>>,
    case: Case,
}

impl<'a> Rules<'a> {
    /// The user's and the repository's rules, which every `.gitignore` overrides.
    pub(super) fn global(git: &Git) -> Self {
        let mut own = Search::default();
        own.add_patterns_buffer(&global_patterns(git), "info/exclude", None, Default::default());
        Self {
            own,
            outer: None,
            case: if git.flag("core.ignoreCase", false) { Case::Fold } else { Case::Sensitive },
        }
    }

    /// These rules and those of the `.gitignore` in `dir`, a directory below `root`.
    pub(super) fn with_file(&'a self, root: &Path, dir: &[u8]) -> Result<Self> {
        let file = root.join(disk::path(dir)).join(".gitignore");
        let mut own = Search::default();
        if let Some(patterns) = disk::read_regular(&file)? {
            own.add_patterns_buffer(&patterns, file, Some(root), Default::default());
        }
        Ok(Self { own, outer: Some(self), case: self.case })
    }

    pub(super) fn ignores(&self, path: &[u8], is_dir: bool) -> bool {
        std::iter::successors(Some(self), |rules| rules.outer)
            .find_map(|rules| {
                rules.own.pattern_matching_relative_path(path.into(), Some(is_dir), self.case)
            })
            .is_some_and(|found| !found.pattern.is_negative())
    }
}

/// The lines of the user's ignore file, then those of the repository's.
pub(crate) fn global_patterns(git: &Git) -> Vec<u8> {
    let configured = git.config_snapshot().trusted_path("core.excludesFile").ok().flatten();
    let user = configured.or_else(|| git.settings.default_ignore_file.clone());
    let files = user.into_iter().chain([git.layout.common_dir.join("info/exclude")]);
    files
        .filter_map(|file| disk::read_regular(&file.canonicalize().ok()?).ok()?)
        .collect::<Vec<_>>()
        .join(&b'\n')
}
