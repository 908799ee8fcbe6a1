//! The files on both sides of a patch. They are untrusted: no read or write follows a link.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::{fmt, fs, io};

use agentcore_types::names::{is_env_file, is_vcs_metadata};

use crate::patch::{Section, Side, Status, apply};
use crate::{Change, Error};

/// The files before and after a change. Calls may block.
pub trait Sources: fmt::Debug + Send + Sync {
    /// A regular file as it was before the change, if there was one.
    fn base_file(&self, path: &str) -> io::Result<Option<Vec<u8>>>;

    /// Writes the files as they are after the change into an empty directory, without VCS metadata.
    fn export_head(&self, into: &Path) -> io::Result<()>;
}

/// Both sides as plain directories. Only regular files are taken from them, and no `.env` file.
#[derive(Debug, Clone)]
pub struct Directories {
    /// Before the change.
    pub base: PathBuf,
    /// After it.
    pub head: PathBuf,
}

impl Sources for Directories {
    fn base_file(&self, path: &str) -> io::Result<Option<Vec<u8>>> {
        Ok(read_inside(&self.base, path))
    }

    fn export_head(&self, into: &Path) -> io::Result<()> {
        for path in regular_files(&self.head, into) {
            let path = path?;
            if path.file_name().is_some_and(is_env_file) {
                continue;
            }
            let target = into.join(&path);
            fs::create_dir_all(target.parent().unwrap_or(into))?;
            fs::copy(self.head.join(path), target)?;
        }
        Ok(())
    }
}

/// Relative paths, less VCS metadata and all that is under `except`.
fn regular_files(root: &Path, except: &Path) -> impl Iterator<Item = io::Result<PathBuf>> {
    let except = except.to_owned();
    let mut walk = ignore::WalkBuilder::new(root);
    walk.standard_filters(false);
    walk.filter_entry(move |entry| entry.path() != except && !is_vcs_metadata(entry.file_name()));
    walk.build().filter_map(move |entry| match entry {
        Ok(entry) if entry.file_type()?.is_file() => {
            Some(Ok(entry.path().strip_prefix(root).ok()?.to_owned()))
        }
        Ok(_) => None,
        Err(error) => Some(Err(io::Error::other(error))),
    })
}

/// Removes each link below `root` that does not end at something below `root`, which is canonical.
pub(crate) fn remove_outward_links(root: &Path) -> io::Result<()> {
    visit_in_parallel(root, |entry| {
        let stays_inside = || entry.path().canonicalize().is_ok_and(|end| end.starts_with(root));
        if entry.path_is_symlink() && !stays_inside() {
            fs::remove_file(entry.path())?;
        }
        Ok(())
    })
}

/// Visits all that is below `root`, in no order. It goes on after an error, and gives the first.
pub(crate) fn visit_in_parallel(
    root: &Path,
    visit: impl Fn(ignore::DirEntry) -> io::Result<()> + Sync,
) -> io::Result<()> {
    let failure = OnceLock::new();
    ignore::WalkBuilder::new(root).standard_filters(false).build_parallel().run(|| {
        Box::new(|entry| {
            if let Err(error) = entry.map_err(io::Error::other).and_then(&visit) {
                failure.get_or_init(|| error);
            }
            ignore::WalkState::Continue
        })
    });
    failure.into_inner().map_or(Ok(()), Err)
}

/// `root/path`, unless it would leave `root`, pass a link or enter VCS metadata.
pub(crate) fn inside(root: &Path, path: &str) -> Option<PathBuf> {
    let mut full = root.to_owned();
    for component in Path::new(path).components() {
        let Component::Normal(name) = component else { return None };
        full.push(name);
        if is_vcs_metadata(name) || full.is_symlink() {
            return None;
        }
    }
    Some(full)
}

/// The content of a regular file below `root`.
pub(crate) fn read_inside(root: &Path, path: &str) -> Option<Vec<u8>> {
    fs::read(inside(root, path).filter(|path| path.is_file())?).ok()
}

/// Files that differ from a directory's. `None` is a file that does not exist.
type Overlay = HashMap<String, Option<String>>;

/// A directory that is one side of a patch, with the other side worked out from the patch.
#[derive(Debug)]
struct Patched {
    root: PathBuf,
    files: Arc<dyn Sources>,
    on_disk: Side,
    other_side: Overlay,
}

impl Change {
    /// Takes the sources from a directory, whether or not the patch has been applied to it.
    ///
    /// The directory is only read. If the patch fits it neither way, there are no sources and the
    /// report says so.
    pub fn in_directory(self, root: &Path) -> Result<Self, Error> {
        let root = root.canonicalize().map_err(Error::at(root))?;
        let files = Arc::new(Directories { base: root.clone(), head: root.clone() });
        Ok(self.patched(root, files))
    }

    /// `files` exports what `root` has now.
    pub(crate) fn patched(mut self, root: PathBuf, files: Arc<dyn Sources>) -> Self {
        let sections = self.patch.sections();
        let unapplied = || Some((Side::Old, overlay(&root, sections.iter(), Side::Old)?));
        let applied = || Some((Side::New, overlay(&root, sections.iter().rev(), Side::New)?));
        // A patch without context may fit both ways. Finding its added lines in place settles that.
        let adds = sections.iter().any(|section| section.changed(Side::New).next().is_some());
        let fit = if adds { applied().or_else(unapplied) } else { unapplied().or_else(applied) };
        let Some((on_disk, other_side)) = fit else {
            self.not_gathered.push("the project's files: the patch does not fit them".into());
            return self;
        };
        self.with_sources(Patched { root, files, on_disk, other_side })
    }
}

fn overlay<'a>(
    root: &Path,
    sections: impl Iterator<Item = &'a Section>,
    from: Side,
) -> Option<Overlay> {
    let mut files = Overlay::new();
    for section in sections.filter(|section| is_text_file(root, section)) {
        let old = (section.status != Status::Added).then_some(section.old_path());
        let new = (section.status != Status::Deleted).then_some(section.path.as_str());
        let (source, target) = if from == Side::Old { (old, new) } else { (new, old) };
        let read = |path: &str| match files.get(path) {
            Some(content) => content.clone(),
            None => read_inside(root, path).map(|bytes| String::from_utf8_lossy(&bytes).into()),
        };
        let content = match source {
            Some(path) => read(path)?,
            None if target.and_then(read).is_some() => return None,
            None => String::new(),
        };
        let content = apply(section, &content, from)?;
        if let Some(source) =
            source.filter(|_| section.status != Status::Copied || from == Side::New)
        {
            files.insert(source.to_owned(), None);
        }
        if let Some(target) = target {
            inside(root, target)?;
            files.insert(target.to_owned(), Some(content));
        }
    }
    Some(files)
}

/// Binary files, links and submodules stay as the directory has them.
fn is_text_file(root: &Path, section: &Section) -> bool {
    let is_link = section.modes.iter().any(|mode| mode.ends_with("120000"))
        || root.join(&section.path).is_symlink();
    let first_line = section.hunks.first().and_then(|hunk| hunk.lines.first());
    let is_submodule = first_line.is_some_and(|line| line.text.starts_with("Subproject commit "));
    !(section.binary || is_link || is_submodule)
}

impl Sources for Patched {
    fn base_file(&self, path: &str) -> io::Result<Option<Vec<u8>>> {
        Ok(match self.other_side.get(path).filter(|_| self.on_disk == Side::New) {
            Some(content) => content.clone().map(String::into_bytes),
            None => read_inside(&self.root, path),
        })
    }

    fn export_head(&self, into: &Path) -> io::Result<()> {
        self.files.export_head(into)?;
        if self.on_disk == Side::New {
            return Ok(());
        }
        // Removing first lets a file become a directory, and replaces a file that is read-only.
        let targets = self.other_side.keys().filter_map(|path| inside(into, path));
        targets.filter(|target| target.is_file()).try_for_each(fs::remove_file)?;
        for (path, content) in &self.other_side {
            if let (Some(target), Some(content)) = (inside(into, path), content) {
                fs::create_dir_all(target.parent().unwrap_or(into))?;
                fs::write(target, content)?;
            }
        }
        Ok(())
    }
}
