//! What `git fsck` would object to in a commit or a tree.

use std::collections::HashSet;

use gix::ObjectId;
use gix::bstr::ByteSlice;
use gix::objs::tree::EntryKind;
use gix::objs::{CommitRef, Data, Kind, ObjectRef, TreeRef};

use crate::files::{check_component, push_tree_entry};

type Links = Vec<(ObjectId, Kind)>;

/// The objects that a sound object refers to, or what is wrong with it.
pub(super) fn links(object: &Data<'_>) -> Result<Links, &'static str> {
    match object.decode().map_err(|_| "it cannot be parsed")? {
        ObjectRef::Commit(commit) => commit_links(&commit, object.data),
        ObjectRef::Tree(tree) => tree_links(&tree, object.data),
        ObjectRef::Blob(_) | ObjectRef::Tag(_) => Ok(Links::new()),
    }
}

fn commit_links(commit: &CommitRef<'_>, raw: &[u8]) -> Result<Links, &'static str> {
    if raw.contains(&0) {
        return Err("it holds a NUL");
    }
    let repeated = commit.extra_headers.iter().any(|(name, _)| *name == "author");
    if repeated || !is_signature(commit.author) || !is_signature(commit.committer) {
        return Err("its author or committer is malformed");
    }
    Ok(commit
        .parents()
        .map(|parent| (parent, Kind::Commit))
        .chain([(commit.tree(), Kind::Tree)])
        .collect())
}

/// `NAME <ADDRESS> SECONDS ±HHMM`.
fn is_signature(line: &[u8]) -> bool {
    let parts = || {
        let (name, rest) = line.split_once_str(" <")?;
        let (address, rest) = rest.split_once_str("> ")?;
        let (seconds, zone) = rest.to_str().ok()?.split_once(' ')?;
        let zone = zone.strip_prefix(['+', '-'])?;
        let plain = [name, address].iter().all(|part| part.find_byteset(b"<>").is_none());
        let canonical =
            seconds.parse::<i64>().is_ok_and(|parsed| parsed >= 0 && parsed.to_string() == seconds);
        Some(
            plain && canonical && zone.len() == 4 && zone.bytes().all(|byte| byte.is_ascii_digit()),
        )
    };
    parts() == Some(true)
}

fn tree_links(tree: &TreeRef<'_>, raw: &[u8]) -> Result<Links, &'static str> {
    let (mut names, mut canonical, mut links) = (HashSet::new(), Vec::new(), Links::new());
    for entry in &tree.entries {
        let kind = entry.mode.kind();
        if check_component(entry.filename, kind).is_err()
            || entry.filename.eq_ignore_ascii_case(b".jj")
        {
            return Err(
                "it has a name that leads out of the directory or into version control's own files",
            );
        }
        if !names.insert(entry.filename) || entry.oid.is_null() {
            return Err("it has a name twice, or a null id");
        }
        push_tree_entry(&mut canonical, entry.filename, kind, entry.oid);
        match kind {
            EntryKind::Commit => {}
            EntryKind::Tree => links.push((entry.oid.to_owned(), Kind::Tree)),
            _ => links.push((entry.oid.to_owned(), Kind::Blob)),
        }
    }
    if canonical != raw || !tree.entries.is_sorted() {
        return Err("it is out of order, or has a mode that git does not write");
    }
    Ok(links)
}
