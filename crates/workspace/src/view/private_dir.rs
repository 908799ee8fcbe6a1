//! Writing one private git directory: generated configuration, a snapshot of the references and of the index.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use gix::bstr::{BString, ByteSlice, ByteVec};
use gix::index::entry::Flags;
use gix::refs::TargetRef;

use super::{Access, Attach, Mount, View};
use crate::error::{At, During, Result};
use crate::files::Files;
use crate::git::{Git, format_config};
use crate::{Identity, disk};

/// The settings that decide whether git finds a working file changed. Nothing else is carried over.
const CARRIED_SETTINGS: [&str; 6] =
    ["filemode", "symlinks", "ignorecase", "precomposeunicode", "autocrlf", "eol"];

pub(super) struct PrivateDir<'a> {
    git: &'a Git,
    /// Holds the git directory and the small files and mount points that go with it.
    home: PathBuf,
    git_dir: PathBuf,
    attach: Attach,
    objects: Vec<Mount>,
}

impl<'a> PrivateDir<'a> {
    pub(super) fn new(git: &'a Git, home: PathBuf, attach: Attach) -> Result<Self> {
        let mount = |(number, source): (usize, PathBuf)| {
            // The private directory covers `.git`, so the objects in it must appear somewhere else.
            let target = if attach == Attach::Mounts {
                home.join(format!("objects-{number}"))
            } else {
                source.clone()
            };
            Mount { source, target, access: Access::ReadOnly }
        };
        let objects = git.layout.object_dirs()?.into_iter().enumerate().map(mount).collect();
        Ok(Self { git, git_dir: home.join("git"), home, attach, objects })
    }

    /// Writes the directory afresh. Git will overlook what is `hidden` or outside `scope`.
    pub(super) fn write(
        &self,
        scope: &[u8],
        hidden: &[BString],
        committer: Option<&Identity>,
    ) -> Result<()> {
        disk::remove(&self.home)?;
        for dir in ["objects/info", "refs", "info"] {
            disk::private_dir(&self.git_dir.join(dir))?;
        }
        let mut alternates = BString::default();
        for mount in &self.objects {
            alternates.push_str(disk::bytes(&mount.target));
            alternates.push(b'\n');
            if mount.source != mount.target {
                disk::private_dir(&mount.target)?;
            }
        }
        disk::write(&self.git_dir.join("objects/info/alternates"), alternates)?;
        disk::write(&self.git_dir.join("config"), self.config(committer))?;
        if !self.git.layout.root.join(".git").is_dir() {
            disk::write(
                &self.home.join("gitfile"),
                [b"gitdir: ", &**disk::bytes(&self.git_dir), b"\n"].concat(),
            )?;
        }
        if self.objects.len() > 1 {
            disk::write(&self.home.join("empty"), "")?;
        }
        let real = &self.git.layout.common_dir;
        for name in ["shallow", "info/attributes"] {
            if let Some(content) = disk::read_regular(&real.join(name))? {
                disk::write(&self.git_dir.join(name), content)?;
            }
        }
        let excluded = disk::read_regular(&real.join("info/exclude"))?.unwrap_or_default();
        disk::write(&self.git_dir.join("info/exclude"), exclude_file(excluded, hidden))?;
        self.write_references()?;
        self.write_index(scope, hidden)
    }

    /// Adds to `view` what puts this directory in the place of the real one.
    pub(super) fn attach(self, view: &mut View, dir: &Path, access: Access) {
        let layout = &self.git.layout;
        let dot_git = layout.root.join(".git");
        let read_only = |source, target| Mount { source, target, access: Access::ReadOnly };
        let mounted = self.attach == Attach::Mounts && layout.has_dot_git;
        let target =
            if mounted && dot_git.is_dir() { dot_git.clone() } else { self.git_dir.clone() };
        view.mounts.push(Mount { source: self.git_dir.clone(), target, access });
        if !mounted {
            view.env = vec![
                ("GIT_DIR".into(), self.git_dir.clone()),
                ("GIT_WORK_TREE".into(), layout.root.clone()),
            ];
        } else if !dot_git.is_dir() {
            view.mounts.push(read_only(self.home.join("gitfile"), dot_git));
        }
        let borrows = self.objects.len() > 1 && self.attach == Attach::Mounts;
        for mount in self.objects {
            // The paths in a real list of alternates lead nowhere in the session, and git would complain of each.
            let masked = (borrows && mount.source.join("info/alternates").is_file())
                .then(|| read_only(self.home.join("empty"), mount.target.join("info/alternates")));
            view.mounts.push(mount);
            view.mounts.extend(masked);
        }
        view.hide_metadata(&layout.root);
        view.hidden.extend(
            [&layout.git_dir, &layout.common_dir]
                .into_iter()
                .filter(|d| d.starts_with(dir))
                .cloned(),
        );
    }

    fn config(&self, committer: Option<&Identity>) -> String {
        let mut config = format_config(self.git.object_hash()) + "\tbare = false\n";
        let real = self.git.config_snapshot();
        for key in CARRIED_SETTINGS {
            let value = real.string(format!("core.{key}").as_str());
            if let Some(value) = value.filter(|value| value.iter().all(u8::is_ascii_alphanumeric)) {
                config += &format!("\t{key} = {value}\n");
            }
        }
        config += "[gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n";
        if let Some(identity) = committer {
            let quoted = |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"");
            let (name, email) = (quoted(identity.name()), quoted(identity.email()));
            config += &format!("[user]\n\tname = \"{name}\"\n\temail = \"{email}\"\n");
        }
        config
    }

    /// Branches, remote branches and tags. The stash, notes and other tools' references stay behind.
    fn write_references(&self) -> Result<()> {
        let branch =
            self.git.head_name().during("read HEAD")?.filter(|_| self.git.layout.has_dot_git);
        let head = match (branch, self.git.base()?) {
            (Some(branch), _) => [b"ref: ", &**branch.as_bstr(), b"\n"].concat(),
            (None, Some(commit)) => format!("{commit}\n").into_bytes(),
            (None, None) => b"ref: refs/heads/unborn\n".to_vec(),
        };
        disk::write(&self.git_dir.join("HEAD"), head)?;
        let mut packed = Vec::new();
        let references = self.git.references().during("list references")?;
        for prefix in ["refs/heads/", "refs/remotes/", "refs/tags/"] {
            // Like git, pass over a broken reference.
            for reference in references.prefixed(prefix).during("list references")?.flatten() {
                let name = reference.name().as_bstr();
                match reference.target() {
                    TargetRef::Object(id) => {
                        packed.extend([id.to_string().as_bytes(), b" ", name, b"\n"].concat())
                    }
                    TargetRef::Symbolic(target) => {
                        let path = self.git_dir.join(disk::path(name));
                        disk::private_dir(path.parent().unwrap_or(&self.git_dir))?;
                        disk::write(&path, [b"ref: ", &**target.as_bstr(), b"\n"].concat())?;
                    }
                }
            }
        }
        disk::write(&self.git_dir.join("packed-refs"), packed)
    }

    fn write_index(&self, scope: &[u8], hidden: &[BString]) -> Result<()> {
        let (real, path) = (self.git.layout.git_dir.join("index"), self.git_dir.join("index"));
        if !self.git.layout.has_dot_git {
            let mut index = Files::of(self.git, self.git.base()?)?.to_index(self.git);
            overlook(&mut index, scope, hidden);
            return crate::files::write_index(index, &path);
        }
        let Some(mut source) = disk::open_regular(&real)? else { return Ok(()) };
        let written = source.metadata().and_then(|metadata| metadata.modified()).at(&real)?;
        let mut file = File::create(&path).at(&path)?;
        match self.edited_index(scope, hidden)? {
            Some(index) => {
                let mut content = Vec::new();
                index.write_to(&mut content, Default::default()).during("write the index")?;
                file.write_all(&content).at(&path)?;
            }
            None => drop(std::io::copy(&mut source, &mut file).at(&path)?),
        }
        // Git compares this time with each file's to know which of them it cannot judge by time alone.
        file.set_modified(written).at(&path)
    }

    /// The index with `skip-worktree` on all that the session cannot see, or `None` if a plain copy will do.
    fn edited_index(&self, scope: &[u8], hidden: &[BString]) -> Result<Option<gix::index::File>> {
        let mut entries =
            fs::read_dir(&self.git.layout.git_dir).at(&self.git.layout.git_dir)?.flatten();
        let is_split =
            entries.any(|entry| entry.file_name().as_encoded_bytes().starts_with(b"sharedindex."));
        if !is_split && scope.is_empty() && hidden.is_empty() {
            return Ok(None);
        }
        let mut index = self.git.read_index(&self.git.index_file())?;
        Ok((overlook(&mut index, scope, hidden) || is_split).then_some(index))
    }
}

/// Sets `skip-worktree` on what is hidden or outside the scope, and says whether anything is.
fn overlook(index: &mut gix::index::State, scope: &[u8], hidden: &[BString]) -> bool {
    let mut any = false;
    for (entry, path) in index.entries_mut_with_paths() {
        if !disk::is_within(path, scope)
            || hidden.iter().any(|hidden| disk::is_within(path, hidden))
        {
            entry.flags |= Flags::SKIP_WORKTREE | Flags::EXTENDED;
            any = true;
        }
    }
    any
}

/// The repository's own patterns, and one for each mask, so that `git add -A` takes none of them.
fn exclude_file(mut patterns: Vec<u8>, hidden: &[BString]) -> Vec<u8> {
    patterns.push_str("\n/.jj\n");
    for path in hidden {
        patterns.push(b'/');
        for byte in path.bytes() {
            match byte {
                b'\n' | b'\r' => patterns.push(b'?'),
                b'\\' | b'*' | b'?' | b'[' | b' ' => patterns.extend([b'\\', byte]),
                _ => patterns.push(byte),
            }
        }
        patterns.push(b'\n');
    }
    patterns
}
