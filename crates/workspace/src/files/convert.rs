//! Line endings, encodings and allowed filters, between a blob and a working file.

use std::io::{Read, Write};
use std::sync::Mutex;

use gix::filter::plumbing::driver::apply::Delay;
use gix::filter::plumbing::pipeline::convert::{ToWorktreeOutcome, to_worktree};
use gix::objs::Find;
use gix::worktree::stack::state::attributes::Source;

use super::{Entry, Files};
use crate::disk;
use crate::error::{During, Result};
use crate::git::Git;

/// One more thread is started for each this many files.
const FILES_FOR_A_THREAD: usize = 64;
const MOST_THREADS: usize = 16;

/// Whether `.gitattributes` and `core.autocrlf` apply.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Conversion {
    AsGit,
    /// Bytes stay as they are, as jj has it and as an exact copy needs.
    None,
}

/// One thread's handle on the repository and on the filters.
pub(super) struct Converter {
    pub git: Git,
    filters: Option<(gix::filter::plumbing::Pipeline, gix::worktree::Stack)>,
}

impl Files {
    /// The attributes that these files' own `.gitattributes` give. No working file is read for them.
    pub(crate) fn attributes(&self, git: &Git) -> Result<gix::worktree::Stack> {
        let index = Self(self.0.iter().filter(|entry| entry.is_attributes()).cloned().collect())
            .to_index(git);
        Ok(git.attributes_only(&index, Source::IdMapping).during("read the attributes")?.detach())
    }

    /// Whether the same attributes hold for both.
    pub(crate) fn same_attributes(&self, other: &Self) -> bool {
        let listed = |files: &Self| {
            Self(files.0.iter().filter(|entry| entry.is_attributes()).cloned().collect())
        };
        listed(self).differences(&listed(other)).is_empty()
    }
}

impl Converter {
    pub(super) fn new(git: &Git, conversion: Conversion, files: &Files) -> Result<Self> {
        let filters = match conversion {
            Conversion::None => None,
            Conversion::AsGit => Some(
                gix::filter::Pipeline::new(git, files.attributes(git)?)
                    .during("set up filters")?
                    .into_parts(),
            ),
        };
        Ok(Self { git: git.clone(), filters })
    }

    /// Does every job, on as many threads as are worth starting for `files` files.
    pub(super) fn each<T: Send>(
        mut self,
        jobs: impl Iterator<Item = T> + Send,
        files: usize,
        work: impl Fn(&mut Self, T) -> Result<()> + Sync,
    ) -> Result<()> {
        let jobs = Mutex::new(jobs);
        let next = || jobs.lock().ok()?.next();
        let drain = |converter: &mut Self| {
            std::iter::from_fn(next).try_for_each(|job| work(converter, job))
        };
        let threads = match files / FILES_FOR_A_THREAD {
            0 | 1 => 1,
            wanted => std::thread::available_parallelism()
                .map_or(1, usize::from)
                .min(wanted)
                .min(MOST_THREADS),
        };
        std::thread::scope(|scope| {
            let spawn = |_| {
                let mut converter = Self { git: self.git.clone(), filters: self.filters.clone() };
                scope.spawn(move || drain(&mut converter))
            };
            let helpers: Vec<_> = (1..threads).map(spawn).collect();
            let join = |helper: std::thread::ScopedJoinHandle<'_, _>| {
                helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            };
            drain(&mut self).and(helpers.into_iter().try_for_each(join))
        })
    }

    /// The blob for the content of a working file. `entry` has the id that it had before.
    pub(super) fn clean(&mut self, entry: &Entry, content: Vec<u8>) -> Result<Vec<u8>> {
        let Some((pipeline, stack)) = &mut self.filters else { return Ok(content) };
        let objects = &self.git;
        let attributes =
            stack.at_entry(entry.path.as_slice(), None, objects).during("read the attributes")?;
        let mut converted = pipeline
            .convert_to_git(
                content.as_slice(),
                disk::path(&entry.path),
                &mut |_, found| _ = attributes.matching_attributes(found),
                &mut |buffer| Ok(objects.try_find(&entry.id, buffer)?.map(drop)),
            )
            .during("filter a file")?;
        let mut blob = Vec::with_capacity(content.len());
        converted.read_to_end(&mut blob).during("filter a file")?;
        Ok(blob)
    }

    /// Writes the working file's content for a blob.
    pub(super) fn smudge(
        &mut self,
        entry: &Entry,
        blob: &[u8],
        file: &mut impl Write,
    ) -> std::io::Result<()> {
        let Some((pipeline, stack)) = &mut self.filters else { return file.write_all(blob) };
        let attributes = stack.at_entry(entry.path.as_slice(), None, &self.git)?;
        let options = to_worktree::Options { can_delay: Delay::Forbid, ..Default::default() };
        let mut matching = |_: &_, found: &mut _| _ = attributes.matching_attributes(found);
        let converted =
            pipeline.convert_to_worktree(blob, entry.path.as_ref(), &mut matching, options);
        match converted.map_err(std::io::Error::other)? {
            ToWorktreeOutcome::Unchanged(bytes) | ToWorktreeOutcome::Buffer(bytes) => {
                file.write_all(bytes)
            }
            mut process => std::io::copy(&mut process, file).map(drop),
        }
    }
}
