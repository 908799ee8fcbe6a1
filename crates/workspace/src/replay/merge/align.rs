//! The differences between two lists of lines, placed where git's merge places them.
//!
//! Where lines repeat, a change can be described in several ways, and the choice decides both
//! whether two changes touch and what their merge is. This is git's histogram method.

use std::collections::HashMap;
use std::ops::Range;

/// A line that is more frequent than this in a stretch is no anchor for it.
const MOST_REPEATS: usize = 64;

/// The lines `old` were replaced by `new`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Hunk {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

/// One list, with a number for each distinct line.
struct Lines {
    ids: Vec<usize>,
    changed: Vec<bool>,
}

#[derive(Default)]
pub(super) struct Aligner {
    /// Some stretch had only frequent lines in common. Git aligns those by another method, while here all of it
    /// counts as changed.
    pub was_rough: bool,
}

impl Aligner {
    pub(super) fn hunks(&mut self, old: &[&[u8]], new: &[&[u8]]) -> Vec<Hunk> {
        let mut numbers = HashMap::new();
        let [mut old, mut new] = [old, new].map(|lines| {
            let ids = lines.iter().map(|line| {
                let next = numbers.len();
                *numbers.entry(*line).or_insert(next)
            });
            Lines { ids: ids.collect(), changed: vec![true; lines.len()] }
        });
        let mut places = vec![Vec::new(); numbers.len()];
        let mut open = vec![Hunk { old: 0..old.ids.len(), new: 0..new.ids.len() }];
        while let Some(stretch) = open.pop() {
            stretch.old.clone().for_each(|at| places[old.ids[at]].push(at));
            let anchor = anchor(&old.ids, &new.ids, &stretch, &places);
            self.was_rough |=
                anchor.is_none() && stretch.new.clone().any(|at| !places[new.ids[at]].is_empty());
            stretch.old.clone().for_each(|at| places[old.ids[at]].clear());
            let Some(Hunk { old: a, new: b }) = anchor else { continue };
            open.push(Hunk { old: stretch.old.start..a.start, new: stretch.new.start..b.start });
            open.push(Hunk { old: a.end..stretch.old.end, new: b.end..stretch.new.end });
            old.changed[a].fill(false);
            new.changed[b].fill(false);
        }
        old.slide(&new);
        new.slide(&old);
        let pairs = old.runs().zip(new.runs()).map(|(old, new)| Hunk { old, new });
        pairs.filter(|hunk| !hunk.old.is_empty() || !hunk.new.is_empty()).collect()
    }
}

/// A long run of common lines that has a rare one. `places` has the positions of each line in the old stretch.
fn anchor(old: &[usize], new: &[usize], stretch: &Hunk, places: &[Vec<usize>]) -> Option<Hunk> {
    let (mut best, mut longest, mut rarest) = (None, 1, MOST_REPEATS + 1);
    let mut next = stretch.new.start;
    while next < stretch.new.end {
        let (at, mut covered) = (next, 0);
        next += 1;
        if places[new[at]].len() > rarest {
            continue;
        }
        for &place in &places[new[at]] {
            if place < covered {
                continue;
            }
            let is_equal = |(a, b): &(usize, usize)| old[*a] == new[*b];
            let backwards = (stretch.old.start..place).rev().zip((stretch.new.start..at).rev());
            let before = backwards.take_while(is_equal).count();
            let after =
                (place..stretch.old.end).zip(at..stretch.new.end).take_while(is_equal).count();
            let run = Hunk { old: place - before..place + after, new: at - before..at + after };
            let repeats = old[run.old.clone()].iter().map(|id| places[*id].len()).min()?;
            (covered, next) = (run.old.end, next.max(run.new.end));
            if run.old.len() > longest || repeats < rarest {
                (longest, rarest, best) = (run.old.len(), repeats, Some(run));
            }
        }
    }
    best.filter(|_| rarest <= MOST_REPEATS)
}

impl Lines {
    /// The run of changed lines, often empty, before each unchanged line and at the end.
    fn runs(&self) -> impl Iterator<Item = Range<usize>> {
        let next =
            |run: &Range<usize>| (run.end < self.ids.len()).then(|| self.run_from(run.end + 1));
        std::iter::successors(Some(self.run_from(0)), next)
    }

    fn run_from(&self, start: usize) -> Range<usize> {
        start..start + self.changed[start..].iter().take_while(|changed| **changed).count()
    }

    /// Moves each run as far down as it can go, or to the last place where `other` has a change opposite it.
    fn slide(&mut self, other: &Self) {
        let has_change: Vec<_> = other.runs().map(|run| !run.is_empty()).collect();
        // `gap` counts the unchanged lines above the run.
        let (mut start, mut gap) = (0, 0);
        while start <= self.ids.len() {
            let mut run = self.run_from(start);
            let (mut length, mut facing) = (0, None);
            // A run that meets another joins it, and may then move further.
            while run.len() != length {
                length = run.len();
                while self.step_up(&mut run) {
                    gap -= 1;
                }
                facing = has_change[gap].then_some(gap);
                while self.step_down(&mut run) {
                    gap += 1;
                    facing = has_change[gap].then_some(gap).or(facing);
                }
            }
            while facing.is_some_and(|facing| facing < gap) && self.step_up(&mut run) {
                gap -= 1;
            }
            (start, gap) = (run.end + 1, gap + 1);
        }
    }

    fn step_up(&mut self, run: &mut Range<usize>) -> bool {
        let can = run.start > 0 && self.ids[run.start - 1] == self.ids[run.end - 1];
        if can {
            self.changed.swap(run.start - 1, run.end - 1);
            let above =
                self.changed[..run.start].iter().rev().take_while(|changed| **changed).count();
            *run = run.start - above..run.end - 1;
        }
        can
    }

    fn step_down(&mut self, run: &mut Range<usize>) -> bool {
        let can = self.ids.get(run.end) == Some(&self.ids[run.start]);
        if can {
            self.changed.swap(run.start, run.end);
            *run = run.start + 1..self.run_from(run.end).end;
        }
        can
    }
}
