//! A session's object files, set aside from whatever else it put in its git directory.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use gix::objs::{Data, Find};
use gix::odb::pack::data::entry::Header;

use super::{MOST_BYTES, damaged};
use crate::error::{At, Result, chain};

/// Git never makes a longer chain of deltas.
const LONGEST_CHAIN: usize = 4096;

/// Holds only regular files with the names of objects and packs: no link, no pipe and no list of alternates.
pub(super) struct Quarantine {
    objects: gix::odb::Handle,
    _dir: tempfile::TempDir,
}

impl Quarantine {
    pub(super) fn new(private: &Path, scratch: &Path, hash: gix::hash::Kind) -> Result<Self> {
        let dir = tempfile::tempdir_in(scratch).at(scratch)?;
        let is_hex = |name: &str| name.bytes().all(|byte| byte.is_ascii_hexdigit());
        let is_packed = |name: &str| {
            name.starts_with("pack-") && (name.ends_with(".pack") || name.ends_with(".idx"))
        };
        for (group, source) in listed(&private.join("objects"), fs::FileType::is_dir) {
            let target = dir.path().join(&group);
            if group != "pack" && !(group.len() == 2 && is_hex(&group)) {
                continue;
            }
            fs::create_dir(&target).at(&target)?;
            for (name, file) in listed(&source, fs::FileType::is_file)
                .filter(|(name, _)| is_hex(name) || is_packed(name))
            {
                let target = target.join(name);
                fs::hard_link(&file, &target)
                    .or_else(|_| fs::copy(&file, &target).map(drop))
                    .at(&file)?;
            }
        }
        for (name, index) in listed(&dir.path().join("pack"), fs::FileType::is_file) {
            if name.ends_with(".idx") {
                check_deltas(&index, hash)?;
            }
        }
        let options = gix::odb::store::init::Options {
            alloc_limit_bytes: Some(MOST_BYTES),
            ..Default::default()
        };
        let objects = gix::odb::at_opts(dir.path(), hash, [], options).map_err(damaged)?;
        Ok(Self { objects, _dir: dir })
    }

    pub(super) fn read<'a>(&self, id: &gix::oid, buffer: &'a mut Vec<u8>) -> Result<Data<'a>> {
        let found = self.objects.try_find(id, buffer).map_err(|error| damaged(chain(&*error)))?;
        found.ok_or_else(|| damaged(format_args!("{id} is missing")))
    }
}

/// The entries of one type in a real directory. A link to a directory has none.
fn listed(
    dir: &Path,
    wanted: fn(&fs::FileType) -> bool,
) -> impl Iterator<Item = (String, std::path::PathBuf)> + use<> {
    let entries = (!dir.is_symlink())
        .then(|| fs::read_dir(dir).ok())
        .flatten()
        .into_iter()
        .flatten()
        .flatten();
    entries
        .filter(move |entry| entry.file_type().is_ok_and(|found| wanted(&found)))
        .filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.path())))
}

/// Refuses a pack in which reading an object would never end: every delta must lead to a whole object in it.
fn check_deltas(index: &Path, hash: gix::hash::Kind) -> Result<()> {
    let bundle = gix::odb::pack::Bundle::at(index, hash).map_err(damaged)?;
    let mut bases = HashMap::new();
    for listed in bundle.index.iter() {
        let base = match bundle.pack.entry(listed.pack_offset).map_err(damaged)?.header {
            Header::OfsDelta { base_distance } => {
                Some(listed.pack_offset.checked_sub(base_distance))
            }
            Header::RefDelta { base_id } => {
                Some(bundle.index.lookup(base_id).map(|at| bundle.index.pack_offset_at_index(at)))
            }
            _ => None,
        };
        bases.insert(listed.pack_offset, base);
    }
    for &start in bases.keys() {
        let mut chain =
            std::iter::successors(Some(start), |offset| *bases.get(offset)?.as_ref()?)
                .take(LONGEST_CHAIN);
        if !chain.any(|offset| bases.get(&offset) == Some(&None)) {
            return Err(damaged("a pack has a delta that leads to no object"));
        }
    }
    Ok(())
}
