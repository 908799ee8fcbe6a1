//! Merging two versions of one file, as its attributes ask.

use gix::attrs::StateRef;
use gix::bstr::{BString, ByteSlice};
use gix::objs::Kind;

use super::survey::join;
use super::text::{self, Clash};
use super::{Merge, OURS, THEIRS, Version};
use crate::diff::is_binary;
use crate::error::{During, Result};
use crate::files::{Entry, Files};
use crate::replay::MARKER_LENGTH;

const LONGEST_MARKER: usize = 1024;

/// Whether the result goes into a further merge, whose markers must be told from its own.
#[derive(Clone, Copy)]
pub(super) enum Nesting<'a> {
    Outer,
    /// With our path and theirs.
    Inner([&'a BString; 2]),
}

/// What the attribute `merge` says.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Driver {
    Text,
    Union,
    Binary,
    /// A program, which is not run. The file is merged as text, for someone to look over.
    Foreign,
}

impl Merge<'_> {
    /// The merged version, and whether it is free of conflicts. What cannot be merged stays ours.
    pub(super) fn merge_content(
        &self,
        path: &[u8],
        base: Option<Version>,
        [ours, theirs]: [Version; 2],
        nesting: Nesting<'_>,
    ) -> Result<(Version, bool)> {
        let kind = changed(base.map(|base| base.kind), ours.kind, theirs.kind);
        let (id, is_clean) = match changed(base.map(|base| base.id), ours.id, theirs.id) {
            Some(id) => (id, true),
            None if !ours.is_file() || !theirs.is_file() => (ours.id, false),
            None => {
                let read = |version: Option<Version>| -> Result<_> {
                    let Some(file) = version.filter(|it| it.is_file()) else {
                        return Ok(Vec::new());
                    };
                    Ok(self.git.read(&file.id, &mut Vec::new())?.data.to_vec())
                };
                let texts = [read(base)?, read(Some(ours))?, read(Some(theirs))?];
                match self.merge_text(path, texts.each_ref().map(Vec::as_slice), nesting)? {
                    Some((text, is_clean)) => (self.git.store(Kind::Blob, &text)?, is_clean),
                    None => (ours.id, false),
                }
            }
        };
        Ok((Version { kind: kind.unwrap_or(ours.kind), id }, is_clean && kind.is_some()))
    }

    fn merge_text(
        &self,
        path: &[u8],
        texts: [&[u8]; 3],
        nesting: Nesting<'_>,
    ) -> Result<Option<(Vec<u8>, bool)>> {
        let (driver, length) = self.attributes(path)?;
        if driver == Driver::Binary || texts.into_iter().any(is_binary) {
            return Ok(None);
        }
        let names = [OURS, THEIRS].map(|side| self.name_of(side));
        let (length, labels) = match nesting {
            Nesting::Outer => (length, names.map(str::to_owned)),
            Nesting::Inner(paths) => (
                length + 1,
                [0, 1]
                    .map(|at| format!("{}:{}", names[at], paths[at].to_str_lossy().escape_debug())),
            ),
        };
        let marked = Clash::Mark { length, labels: labels.each_ref().map(String::as_str) };
        let (text, is_clean) =
            text::merge(texts, if driver == Driver::Union { Clash::KeepBoth } else { marked });
        Ok(Some((text, is_clean && driver != Driver::Foreign)))
    }

    /// The driver and the length of markers, by our side's attributes, which git would find checked out.
    fn attributes(&self, path: &[u8]) -> Result<(Driver, usize)> {
        let mut files = Files::default();
        for end in [0].into_iter().chain(path.find_iter("/")) {
            let path = join(&path[..end], b".gitattributes");
            let found = self.git.entry_at(self.trees[OURS], &path)?;
            files.0.extend(found.map(|entry| Entry::new(path, entry.mode.kind(), entry.oid)));
        }
        files.sort();
        let mut stack = files.attributes(self.git)?;
        let mut found = stack.selected_attribute_matches(["merge", "conflict-marker-size"]);
        let at_path = stack.at_entry(path, None, self.git).during("read the attributes")?;
        at_path.matching_attributes(&mut found);
        let mut states = found.iter_selected().map(|found| found.assignment.state);
        let driver = match states.next() {
            Some(StateRef::Unset) => Driver::Binary,
            Some(StateRef::Value(name)) => match name.as_bstr().as_bytes() {
                b"text" => Driver::Text,
                b"union" => Driver::Union,
                b"binary" => Driver::Binary,
                _ => Driver::Foreign,
            },
            _ => Driver::Text,
        };
        let length = states.next().and_then(|state| state.as_bstr()?.to_str().ok()?.parse().ok());
        Ok((driver, length.filter(|it| (1..=LONGEST_MARKER).contains(it)).unwrap_or(MARKER_LENGTH)))
    }
}

/// The value that a side changed it to, unless both did and disagree.
fn changed<T: Copy + PartialEq>(base: Option<T>, ours: T, theirs: T) -> Option<T> {
    if ours == theirs || base == Some(ours) {
        Some(theirs)
    } else {
        (base == Some(theirs)).then_some(ours)
    }
}
