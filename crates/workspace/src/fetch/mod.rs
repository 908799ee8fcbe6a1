//! Getting one commit of another repository, without its history.

#[cfg(feature = "fetch")]
mod network;

use std::path::{Path, PathBuf};

use crate::error::{At, Error, Result};
use crate::git::{Head, PackWriter, branch_ref, create_bare};
use crate::{Id, Repo, Settings, bundle, disk};

impl Repo {
    /// Makes the new directory `dir` a bare, shallow repository whose `HEAD` is one commit of `source`.
    ///
    /// `source` is a path, a `file://` URL, or with the feature `fetch` an `https://` or `http://` URL.
    /// `reference` is a branch or tag, and defaults to the source's `HEAD`. No program is started, so
    /// SSH and credential helpers are not supported; credentials in an HTTPS URL are used and not stored.
    /// If it fails, `dir` is not made.
    pub fn fetch(
        source: &str,
        reference: Option<&str>,
        dir: &Path,
        settings: &Settings,
    ) -> Result<Self> {
        let dir = disk::resolve_parent(&std::path::absolute(dir).at(dir)?);
        let parent = dir.parent().unwrap_or(&dir);
        disk::private_dir(parent)?;
        let staged = tempfile::tempdir_in(parent).at(parent)?;
        let url = gix::url::parse(gix::bstr::BStr::new(source)).ok();
        match url.filter(|_| !Path::new(source).exists()) {
            None => copy(Path::new(source), reference, staged.path(), settings)?,
            Some(url) if url.scheme == gix::url::Scheme::File => {
                copy(&PathBuf::from(disk::path(&url.path)), reference, staged.path(), settings)?;
            }
            #[cfg(feature = "fetch")]
            Some(url) if matches!(url.scheme, gix::url::Scheme::Https | gix::url::Scheme::Http) => {
                network::fetch(url, reference, staged.path(), settings)?;
            }
            Some(url) => {
                let rule =
                    "only paths, and with the feature `fetch` HTTPS and HTTP, can be fetched from";
                return Err(Error::Invalid {
                    what: "kind of source",
                    value: url.scheme.as_str().to_owned(),
                    rule,
                });
            }
        }
        std::fs::rename(staged.path(), &dir).at(&dir)?;
        Self::discover(&dir, settings)
    }
}

fn copy(source: &Path, reference: Option<&str>, dir: &Path, settings: &Settings) -> Result<()> {
    let source = Repo::discover(source, settings)?.open()?;
    let commit = source.resolve(reference.unwrap_or("HEAD"))?;
    create_bare(dir, source.object_hash())?;
    let target = Repo::discover(dir, settings)?.open()?;
    let objects = bundle::objects_of(&source, &[commit], &[])?;
    PackWriter::install(&target, objects.len(), |pack| pack.copy(&source, &objects))?;
    disk::write(&dir.join("shallow"), format!("{commit}\n"))?;
    if let Some(branch) = reference.filter(|name| matches!(source.read_branch(name), Ok(Some(_)))) {
        target.swap_ref(&branch_ref(branch)?, None, Some(commit))?;
    }
    target.write_head(&Head::Detached(Id(commit)))
}
