//! Recognising version control's metadata and programs.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};

use agentcore_types::VcsLevel;
use agentcore_types::names::{VCS_METADATA, is_vcs_metadata};

use crate::Refusal;

/// The programs that a session cannot run at the VCS level `none`.
pub const VCS_PROGRAMS: [&str; 5] = ["gh", "git", "hg", "jj", "svn"];

const PROGRAM_DIRECTORIES: [&str; 9] = [
    "/usr/local/sbin",
    "/usr/local/bin",
    "/usr/sbin",
    "/usr/bin",
    "/sbin",
    "/bin",
    "/opt/homebrew/bin",
    "/home/linuxbrew/.linuxbrew/bin",
    "/snap/bin",
];
const SMALL_FILE: u64 = 64 * 1024;

pub(crate) fn level(granted: VcsLevel, asked: Option<VcsLevel>) -> Result<VcsLevel, Refusal> {
    match asked {
        Some(asked) if asked > granted => Err(Refusal::not_granted(
            format!("the VCS level {asked} is asked for, and only {granted} is granted"),
            format!("grant it (--vcs {asked})"),
        )),
        _ => Ok(asked.unwrap_or(granted)),
    }
}

pub(crate) fn is_in_metadata(path: &Path) -> bool {
    path.iter().any(is_vcs_metadata)
}

/// The metadata directly in `directory`.
pub(crate) fn metadata_at_top(directory: &Path) -> impl Iterator<Item = PathBuf> {
    VCS_METADATA.iter().map(|name| directory.join(name)).filter(|path| path.exists())
}

/// The directories that a `.git` file points to: the work tree's own, and the one that work trees share.
/// The file is untrusted, so only what looks like a git directory counts.
pub(crate) fn behind_gitfile(gitfile: &Path) -> Vec<PathBuf> {
    let follow = |file: &Path, prefix: &str| {
        let text = read_small(file).ok()?;
        let directory = file.parent()?.join(text.strip_prefix(prefix)?.trim());
        directory.join("HEAD").is_file().then(|| fs::canonicalize(directory).ok())?
    };
    let own = follow(gitfile, "gitdir:");
    let common = own.as_ref().and_then(|own| follow(&own.join("commondir"), ""));
    own.into_iter().chain(common).collect()
}

fn read_small(path: &Path) -> io::Result<String> {
    let metadata = fs::symlink_metadata(path)?;
    if !metadata.is_file() || metadata.len() > SMALL_FILE {
        return Err(io::Error::other("it is not a small regular file"));
    }
    io::read_to_string(File::open(path)?.take(SMALL_FILE))
}

/// The real files behind the programs, their hard links beside them, and git's directory of subcommands.
pub(crate) fn programs(search_path: Option<&OsStr>) -> BTreeSet<PathBuf> {
    let on_path = search_path.into_iter().flat_map(std::env::split_paths);
    let directories: BTreeSet<_> = on_path.chain(PROGRAM_DIRECTORIES.map(PathBuf::from)).collect();
    let mut found = BTreeSet::new();
    for directory in directories.iter().filter(|directory| directory.is_absolute()) {
        for name in VCS_PROGRAMS {
            let path = directory.join(name);
            let Some(metadata) = fs::metadata(&path).ok().filter(fs::Metadata::is_file) else {
                continue;
            };
            let Ok(real) = fs::canonicalize(path) else { continue };
            // A link to a launcher of many programs, such as snap, is not the program.
            let is_program = real.file_name().is_some_and(|f| f.to_string_lossy().contains(name));
            if !is_program || !found.insert(real.clone()) {
                continue;
            }
            let beside = real.parent().unwrap_or(directory);
            if metadata.nlink() > 1 {
                let entries = fs::read_dir(beside).into_iter().flatten().flatten();
                found.extend(entries.filter(|e| e.ino() == metadata.ino()).map(|e| e.path()));
            }
            if name == "git" {
                let helpers = ["../libexec/git-core", "../lib/git-core"];
                found.extend(helpers.iter().filter_map(|h| fs::canonicalize(beside.join(h)).ok()));
            }
        }
    }
    found
}

/// Checks that `directory` holds only what `git init --template=` makes.
pub(crate) fn require_empty_repository(directory: &Path) -> Result<(), Refusal> {
    check_empty_repository(directory).map_err(|error| {
        Refusal::not_granted(
            format!("{directory:?} is not an empty git repository: {error}"),
            "make it afresh with `git init --template=`, or grant version control (--vcs write)",
        )
    })
}

fn check_empty_repository(directory: &Path) -> io::Result<()> {
    let require = |holds: bool, otherwise: &str| {
        if holds { Ok(()) } else { Err(io::Error::other(otherwise)) }
    };
    let git = directory.join(".git");
    require(!is_in_metadata(directory), "it is inside VCS metadata")?;
    require(metadata_at_top(directory).all(|path| path == git), "it has other metadata")?;
    require(fs::symlink_metadata(&git)?.is_dir(), ".git is not a directory")?;

    let head = read_small(&git.join("HEAD"))?;
    let names_branch = head.starts_with("ref: refs/heads/") && head.lines().count() == 1;
    require(names_branch, "HEAD does not name a branch")?;
    let config = read_small(&git.join("config"))?.to_ascii_lowercase();
    require(config.lines().all(is_inert_setting), "its configuration is not a new repository's")?;

    let mut pending = Vec::new();
    for entry in fs::read_dir(&git)? {
        let entry = entry?;
        match entry.file_name().to_str() {
            Some("HEAD" | "config") => {}
            Some("objects" | "refs") => pending.push(entry),
            _ => return Err(io::Error::other(format!(".git holds {:?}", entry.file_name()))),
        }
    }
    while let Some(entry) = pending.pop() {
        require(entry.file_type()?.is_dir(), "it has objects or references")?;
        pending.extend(fs::read_dir(entry.path())?.collect::<io::Result<Vec<_>>>()?);
    }
    Ok(())
}

/// Too many settings run code for a list of bad ones to be safe, so this lists what `git init` writes.
fn is_inert_setting(line: &str) -> bool {
    const KEYS: [&str; 8] = [
        "bare",
        "filemode",
        "ignorecase",
        "logallrefupdates",
        "objectformat",
        "precomposeunicode",
        "repositoryformatversion",
        "symlinks",
    ];
    match line.split_once('=') {
        Some((key, value)) => {
            KEYS.contains(&key.trim()) && value.trim().chars().all(|c| c.is_ascii_alphanumeric())
        }
        None => matches!(line.trim(), "" | "[core]" | "[extensions]"),
    }
}
