//! Following symbolic links, and remembering which were followed.

use std::fs::{self, Metadata};
use std::io;
use std::path::{Component, Path, PathBuf};

use crate::{Link, Refusal};

/// The kernel's own limit.
const MAX_LINKS: usize = 40;

/// The real path of something that exists. The links on the way are added to `links`.
pub(crate) fn existing(path: &Path, links: &mut Vec<Link>) -> io::Result<(PathBuf, Metadata)> {
    let mut real = PathBuf::new();
    let metadata = match follow(&mut real, path, links, &mut 0)? {
        Some(metadata) => metadata,
        None => fs::symlink_metadata(&real)?,
    };
    Ok((real, metadata))
}

fn follow(
    real: &mut PathBuf,
    path: &Path,
    links: &mut Vec<Link>,
    followed: &mut usize,
) -> io::Result<Option<Metadata>> {
    let mut last = None;
    for component in path.components() {
        last = None;
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(real.pop()),
            Component::RootDir | Component::Prefix(_) => real.push(component),
            Component::Normal(name) => {
                real.push(name);
                let metadata = fs::symlink_metadata(&real)?;
                if !metadata.is_symlink() {
                    last = Some(metadata);
                    continue;
                }
                *followed += 1;
                if *followed > MAX_LINKS {
                    return Err(io::Error::other("too many levels of symbolic links"));
                }
                let link = real.clone();
                real.pop();
                last = follow(real, &fs::read_link(&link)?, links, followed)?;
                links.push(Link { path: link, destination: real.clone() });
            }
        }
    }
    Ok(last)
}

/// Like [`existing`], for a path that a caller wrote. `role` names it in a refusal.
pub(crate) fn granted(
    role: &str,
    path: &Path,
    links: &mut Vec<Link>,
) -> Result<(PathBuf, Metadata), Refusal> {
    require_normal(role, path)?;
    existing(path, links).map_err(|error| {
        Refusal::invalid(
            format!("the {role} {path:?} cannot be used: {error}"),
            "check its spelling, or create it first",
        )
    })
}

pub(crate) fn require_normal(role: &str, path: &Path) -> Result<(), Refusal> {
    if path.is_absolute() && !path.components().any(|part| part == Component::ParentDir) {
        return Ok(());
    }
    Err(Refusal::invalid(
        format!("the {role} {path:?} is not an absolute path free of `..`"),
        "give its full path",
    ))
}

/// Where an absolute `path` leads for someone who sees the link at each place that `read_link` names.
/// Its last parts need not exist.
pub(crate) fn through(
    path: &Path,
    read_link: impl Fn(&Path) -> Option<PathBuf>,
) -> Option<PathBuf> {
    let mut pending = path.is_absolute().then(|| path.to_owned())?;
    'restart: for _ in 0..=MAX_LINKS {
        let mut real = PathBuf::new();
        let mut components = pending.components();
        while let Some(component) = components.next() {
            if component == Component::ParentDir {
                real.pop();
                continue;
            }
            real.push(component);
            if let Some(destination) = read_link(&real) {
                real.pop();
                pending = real.join(destination).join(components.as_path());
                continue 'restart;
            }
        }
        return Some(real);
    }
    None
}
