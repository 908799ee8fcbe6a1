//! Writing a branch as a git bundle.

use std::io::{BufWriter, Write};
use std::path::Path;

use gix::ObjectId;
use gix::hashtable::HashSet;

use crate::error::{At, During, Error, Result};
use crate::git::{Git, PackWriter, branch_ref};
use crate::{Id, Repo};

impl Repo {
    /// Writes a branch or bookmark to a file that `git fetch` and `git clone` can read. Returns its tip.
    ///
    /// With `since`, the bundle leaves out that commit's history, which its reader must then have.
    /// A shallow clone can only bundle what comes after its first commit.
    pub fn bundle(&self, branch: &str, since: Option<Id>, file: &Path) -> Result<Id> {
        let git = self.open()?;
        let unknown = || Error::UnknownRevision { revision: branch.to_owned(), shallow: false };
        let tip = git.read_branch(branch)?.ok_or_else(unknown)?;
        let walk = git
            .rev_walk([tip])
            .with_hidden(since.map(|since| since.0))
            .all()
            .during("walk the history")?;
        let commits = walk
            .map(|found| Ok(found.during("walk the history")?.id))
            .collect::<Result<Vec<_>>>()?;
        let inside: HashSet = commits.iter().copied().collect();
        let mut required = if commits.is_empty() { vec![tip] } else { Vec::new() };
        for commit in &commits {
            required.extend(
                git.read_commit(commit, &mut Vec::new())?
                    .parents()
                    .filter(|id| !inside.contains(id)),
            );
        }
        required.sort();
        required.dedup();
        if !required.iter().all(|commit| git.has_object(commit)) {
            return Err(Error::TooShallow);
        }
        let mut header = match git.object_hash() {
            gix::hash::Kind::Sha1 => "# v2 git bundle\n".to_owned(),
            other => format!("# v3 git bundle\n@object-format={other}\n"),
        };
        header.extend(required.iter().map(|commit| format!("-{commit}\n")));
        header += &format!("{tip} {}\n\n", branch_ref(branch)?);

        let objects = objects_of(&git, &commits, &required)?;
        let dir = file.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let mut out = BufWriter::new(tempfile::NamedTempFile::new_in(dir).at(file)?);
        out.write_all(header.as_bytes()).at(file)?;
        PackWriter::stream(&git, &mut out, objects.len(), |pack| pack.copy(&git, &objects))?;
        out.into_inner().at(file)?.persist(file).at(file)?;
        Ok(Id(tip))
    }
}

/// The `commits` and all that their trees hold, less what the trees of `present` do.
pub(crate) fn objects_of(
    git: &Git,
    commits: &[ObjectId],
    present: &[ObjectId],
) -> Result<Vec<ObjectId>> {
    let (mut seen, mut objects, mut buffer) = (HashSet::default(), Vec::new(), Vec::new());
    for commits in [present, commits] {
        objects = commits.to_vec();
        let mut trees =
            commits.iter().map(|commit| git.tree_of(*commit)).collect::<Result<Vec<_>>>()?;
        while let Some(tree) = trees.pop() {
            if !seen.insert(tree) {
                continue;
            }
            objects.push(tree);
            for entry in git.read_tree(&tree, &mut buffer)?.entries {
                if entry.mode.is_tree() {
                    trees.push(entry.oid.to_owned());
                } else if !entry.mode.is_commit() && seen.insert(entry.oid.to_owned()) {
                    objects.push(entry.oid.to_owned());
                }
            }
        }
    }
    Ok(objects)
}
