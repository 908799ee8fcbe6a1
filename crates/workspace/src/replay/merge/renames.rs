//! Which deleted file became which added one: equal files first, then namesakes, then the most alike.

use std::cmp::Reverse;
use std::collections::HashMap;

use gix::ObjectId;
use gix::bstr::BString;
use gix::objs::FindHeader;

use super::directories::Votes;
use super::likeness::{FULL, Fingerprint};
use super::survey::{Changes, File, join};
use crate::error::{During, Result};
use crate::files::split;
use crate::git::Git;

const LEAST_SCORE: u64 = FULL / 2;
/// At this score a file of the same name is taken without a look at any other.
const NAMESAKE_SCORE: u64 = FULL * 3 / 4;
/// With more pairs left than this, git gives up on comparing them.
const MOST_PAIRS: usize = 7000 * 7000;
/// How many equal files, and how many alike ones, are considered as the source of one file.
const MOST_EQUALS: usize = 100;
const MOST_CANDIDATES: usize = 4;

pub(super) struct Rename {
    pub from: BString,
    pub to: BString,
}

struct Pairing<'a> {
    git: &'a Git,
    /// A file is taken out once it has a partner.
    sources: Vec<Option<&'a File>>,
    targets: Vec<Option<&'a File>>,
    renames: Vec<Rename>,
    sizes: HashMap<ObjectId, u64>,
    fingerprints: HashMap<ObjectId, Fingerprint>,
}

pub(super) fn find(git: &Git, changes: &Changes) -> Result<Vec<Rename>> {
    if !changes.do_renames_matter() {
        return Ok(Vec::new());
    }
    // One empty file says nothing of another.
    let with_content = |file| Some(file).filter(|file: &&File| !file.version.id.is_empty_blob());
    let mut pairing = Pairing {
        git,
        sources: changes.deleted.iter().map(with_content).collect(),
        targets: changes.added.iter().map(with_content).collect(),
        renames: Vec::new(),
        sizes: HashMap::new(),
        fingerprints: HashMap::new(),
    };
    pairing.pair_equals();
    pairing.pair_namesakes(changes)?;
    pairing.pair_alike()?;
    Ok(pairing.renames)
}

fn name(file: &File) -> &[u8] {
    split(&file.path).1
}

/// The files without a partner, with their positions.
fn unpaired<'a>(files: &[Option<&'a File>]) -> Vec<(usize, &'a File)> {
    files.iter().enumerate().filter_map(|(at, file)| Some((at, (*file)?))).collect()
}

/// The positions of the files without a partner, under a key of each.
fn grouped<'a, K: Eq + std::hash::Hash>(
    files: &[Option<&'a File>],
    key: impl Fn(&'a File) -> K,
) -> HashMap<K, Vec<usize>> {
    let mut groups = HashMap::<_, Vec<_>>::new();
    for (at, file) in unpaired(files) {
        groups.entry(key(file)).or_default().push(at);
    }
    groups
}

impl Pairing<'_> {
    fn pair(&mut self, source: usize, target: usize) {
        if let (Some(from), Some(to)) = (self.sources[source], self.targets[target]) {
            self.renames.push(Rename { from: from.path.clone(), to: to.path.clone() });
            (self.sources[source], self.targets[target]) = (None, None);
        }
    }

    fn pair_equals(&mut self) {
        let by_id = grouped(&self.sources, |file| file.version.id);
        for (target, to) in unpaired(&self.targets) {
            let equals = by_id.get(&to.version.id).into_iter().flatten();
            let best = equals
                .filter_map(|at| Some((*at, self.sources[*at]?)))
                .filter(|(_, from)| from.version.is_same_type(to.version))
                .take(MOST_EQUALS)
                .min_by_key(|(_, from)| name(from) != name(to));
            if let Some((source, _)) = best {
                self.pair(source, target);
            }
        }
    }

    /// Of several files with one name, the one tried is where the source's equal neighbours went.
    fn pair_namesakes(&mut self, changes: &Changes) -> Result<()> {
        let votes = Votes::count(changes, &self.renames);
        let (sources, targets) = (grouped(&self.sources, name), grouped(&self.targets, name));
        let by_path = grouped(&self.targets, |file| &file.path);
        for (source, from) in unpaired(&self.sources).into_iter().filter(|(_, file)| file.matters) {
            let target = match targets.get(name(from)) {
                Some(only) if only.len() == 1 && sources[name(from)].len() == 1 => Some(only),
                _ => (votes.leaders(split(&from.path).0).first())
                    .filter(|dir| !dir.is_empty())
                    .and_then(|dir| by_path.get(&join(dir, name(from)))),
            };
            if let Some(target) = target.map(|positions| positions[0])
                && let Some(to) = self.targets[target]
                && self.score(from, to)? >= NAMESAKE_SCORE
            {
                self.pair(source, target);
            }
        }
        Ok(())
    }

    fn pair_alike(&mut self) -> Result<()> {
        let (mut sources, targets) = (unpaired(&self.sources), unpaired(&self.targets));
        sources.retain(|(_, file)| file.matters);
        if sources.len().saturating_mul(targets.len()) > MOST_PAIRS {
            return Ok(());
        }
        let mut candidates = Vec::new();
        for (target, to) in targets {
            let mut best = Vec::with_capacity(MOST_CANDIDATES);
            for (source, from) in &sources {
                let found = ((self.score(from, to)?, name(from) == name(to)), *source, target);
                if best.len() < MOST_CANDIDATES {
                    best.push(found);
                } else if let Some(worst) = best.iter_mut().min_by_key(|(rank, ..)| *rank)
                    && worst.0 < found.0
                {
                    *worst = found;
                }
            }
            candidates.extend(best.into_iter().filter(|((score, _), ..)| *score >= LEAST_SCORE));
        }
        candidates.sort_by_key(|(rank, ..)| Reverse(*rank));
        candidates.into_iter().for_each(|(_, source, target)| self.pair(source, target));
        Ok(())
    }

    /// Files whose sizes rule out a rename are not read.
    fn score(&mut self, from: &File, to: &File) -> Result<u64> {
        if !from.version.is_file() || !to.version.is_file() {
            return Ok(0);
        }
        let ids = [from.version.id, to.version.id];
        let (one, other) = (self.size(ids[0])?, self.size(ids[1])?);
        if one.min(other) * FULL < one.max(other) * LEAST_SCORE {
            return Ok(0);
        }
        for id in ids {
            if !self.fingerprints.contains_key(&id) {
                let fingerprint = Fingerprint::of(self.git.read(&id, &mut Vec::new())?.data);
                self.fingerprints.insert(id, fingerprint);
            }
        }
        Ok(self.fingerprints[&ids[0]].score(&self.fingerprints[&ids[1]]))
    }

    fn size(&mut self, id: ObjectId) -> Result<u64> {
        if let Some(size) = self.sizes.get(&id) {
            return Ok(*size);
        }
        let header = self.git.try_header(&id).during("read an object")?;
        let size = header.ok_or_else(|| self.git.missing(&id))?.size;
        self.sizes.insert(id, size);
        Ok(size)
    }
}
