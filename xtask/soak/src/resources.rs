//! What this process and its namespaces hold.

use std::alloc::System;
use std::fs;
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};

/// Resident memory says little, since the allocator keeps what is freed.
#[global_allocator]
static HEAP: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

/// What was dropped is let go by other tasks and by the kernel, a moment later.
const SETTLING: Duration = Duration::from_secs(30);

/// Each figure's name, and by how much it may grow.
const FIGURES: [(&str, usize); 7] = [
    ("processes", 0),
    // The spawner and the reaper, which all process trees share, start on first use and stay.
    ("threads", 2),
    // So does the user namespace that maps root's files for its sessions.
    ("descriptors", 1),
    ("mounts", 0),
    ("temporary files", 0),
    ("session directories", 0),
    // Queues keep the size of their busiest moment. Over 5,000 sessions, 27 bytes each are more.
    ("heap in use, KiB", 128),
];
const HEAP_INDEX: usize = FIGURES.len() - 1;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Resources {
    /// In the order of [`FIGURES`].
    counts: [usize; FIGURES.len()],
    resident_kib: usize,
}

impl Resources {
    pub(crate) fn now() -> io::Result<Self> {
        let heap = HEAP.stats();
        let status = fs::read_to_string("/proc/self/status")?;
        let resident = status.lines().find_map(|line| line.strip_prefix("RssAnon:"));
        let resident = resident.and_then(|text| text.split_whitespace().next()?.parse().ok());
        let counts = [
            fs::read_dir("/proc")?.flatten().filter(is_numbered).count(),
            entries("/proc/self/task"),
            entries("/proc/self/fd"),
            fs::read_to_string("/proc/self/mountinfo")?.lines().count(),
            entries(std::env::temp_dir()),
            entries("disk/state/sessions"),
            heap.bytes_allocated.saturating_sub(heap.bytes_deallocated) / 1024,
        ];
        Ok(Self { counts, resident_kib: resident.unwrap_or_default() })
    }

    /// The figures as soon as none is beyond `start`, or else after a while.
    pub(crate) async fn once_back_at(start: &Self) -> io::Result<Self> {
        let began = Instant::now();
        loop {
            let now = Self::now()?;
            if now.beyond(start).is_empty() || began.elapsed() > SETTLING {
                return Ok(now);
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    pub(crate) fn but_for_memory(mut self) -> Self {
        self.counts[HEAP_INDEX] = usize::MAX;
        self
    }

    /// The first sessions build tables that last as long as the process, such as that of prices.
    pub(crate) fn allow_warm_up(&mut self, warm: &Self) {
        (self.counts[HEAP_INDEX], self.resident_kib) = (warm.counts[HEAP_INDEX], warm.resident_kib);
    }

    /// A line for each figure that has grown since `start`.
    pub(crate) fn beyond(&self, start: &Self) -> Vec<String> {
        let figures = FIGURES.into_iter().zip(start.counts.into_iter().zip(self.counts));
        let grown =
            figures.filter(|((_, slack), (before, now))| now.saturating_sub(*before) > *slack);
        grown.map(|((name, _), (before, now))| format!("{name}: {now}, from {before}")).collect()
    }

    pub(crate) fn beside(&self, end: &Self) -> String {
        let rows =
            FIGURES.into_iter().map(|(name, _)| name).zip(self.counts.into_iter().zip(end.counts));
        let rows =
            rows.chain([("resident, KiB (not judged)", (self.resident_kib, end.resident_kib))]);
        let rows = rows.map(|(name, (before, after))| format!("{before:>7} {after:>7}  {name}\n"));
        format!(" before   after\n{}", rows.collect::<String>())
    }
}

fn is_numbered(entry: &fs::DirEntry) -> bool {
    entry.file_name().to_string_lossy().parse::<u32>().is_ok()
}

/// A directory that is not there has none.
fn entries(dir: impl AsRef<Path>) -> usize {
    fs::read_dir(dir).map_or(0, Iterator::count)
}
