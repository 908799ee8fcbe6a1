//! Merging three texts line by line.

use std::ops::Range;

use gix::bstr::ByteSlice;

use super::align::{Aligner, Hunk};
use super::{BASE, OURS, THEIRS};

/// Conflicts with no more than this many lines between them are shown as one.
const NEAR: usize = 3;

/// What to write where the sides disagree.
#[derive(Clone, Copy)]
pub(super) enum Clash<'a> {
    Mark { length: usize, labels: [&'a str; 2] },
    KeepBoth,
}

/// A stretch that a side changed, as each side has it.
struct Stretch {
    ours: Range<usize>,
    theirs: Range<usize>,
    /// The side to take, or none in a conflict.
    winner: Option<usize>,
}

/// The merge of the base, ours and theirs, and whether it is free of markers and sure to be git's.
pub(super) fn merge(texts: [&[u8]; 3], clash: Clash<'_>) -> (Vec<u8>, bool) {
    let lines = texts.map(|text| text.lines_with_terminator().collect::<Vec<_>>());
    let (mut out, mut written, mut is_clean) = (Vec::new(), 0, true);
    let mut aligner = Aligner::default();
    for stretch in stretches(&lines, &mut aligner) {
        out.extend(lines[OURS][written..stretch.ours.start].concat());
        written = stretch.ours.end;
        let end = line_ending(&lines, &stretch);
        let (ours, theirs) =
            (lines[OURS][stretch.ours].concat(), lines[THEIRS][stretch.theirs].concat());
        let ended = |text: Vec<u8>| match text.last() {
            None | Some(b'\n') => text,
            Some(_) => [&text, end.as_bytes()].concat(),
        };
        match (stretch.winner, clash) {
            (Some(side), _) => out.extend(if side == OURS { ours } else { theirs }),
            (None, Clash::KeepBoth) => out.extend([ended(ours), theirs].concat()),
            (None, Clash::Mark { length, labels: [our_label, their_label] }) => {
                is_clean = false;
                out.extend(format!("{} {our_label}{end}", "<".repeat(length)).bytes());
                out.extend(ended(ours));
                out.extend(format!("{}{end}", "=".repeat(length)).bytes());
                out.extend(ended(theirs));
                out.extend(format!("{} {their_label}{end}", ">".repeat(length)).bytes());
            }
        }
    }
    out.extend(lines[OURS][written..].concat());
    (out, is_clean && !aligner.was_rough)
}

/// Changes of the two sides that overlap or touch make one stretch.
fn stretches(lines: &[Vec<&[u8]>; 3], aligner: &mut Aligner) -> Vec<Stretch> {
    let mut of = |side: usize| {
        aligner.hunks(&lines[BASE], &lines[side]).into_iter().map(move |hunk| (side, hunk))
    };
    let mut changes: Vec<(usize, Hunk)> = of(OURS).chain(of(THEIRS)).collect();
    changes.sort_by_key(|(_, hunk)| hunk.old.start);
    // Where each side's latest hunk ended, in the base and in that side.
    let mut ends = [(0, 0); 3];
    let (mut stretches, mut rest) = (Vec::new(), changes.as_slice());
    while let [(side, first), ..] = rest {
        let place = |ends: &[(usize, usize); 3], at: usize| {
            [OURS, THEIRS].map(|side| ends[side].1 + (at - ends[side].0))
        };
        let (starts, mut end, mut count) = (place(&ends, first.old.start), first.old.end, 0);
        while let Some((side, hunk)) = rest.get(count).filter(|(_, hunk)| hunk.old.start <= end) {
            ends[*side] = (hunk.old.end, hunk.new.end);
            (end, count) = (end.max(hunk.old.end), count + 1);
        }
        let stops = place(&ends, end);
        let (ours, theirs) = (starts[0]..stops[0], starts[1]..stops[1]);
        let (our_lines, their_lines) = (&lines[OURS][ours.clone()], &lines[THEIRS][theirs.clone()]);
        match &rest[..count] {
            [_] => stretches.push(Stretch { ours, theirs, winner: Some(*side) }),
            // The same change on both sides is as good as none.
            [_, (_, second)] if first.old == second.old && our_lines == their_lines => {}
            _ if our_lines == their_lines => {
                stretches.push(Stretch { ours, theirs, winner: Some(OURS) })
            }
            _ => {
                for Hunk { old, new } in aligner.hunks(our_lines, their_lines) {
                    let ours = ours.start + old.start..ours.start + old.end;
                    add_conflict(
                        &mut stretches,
                        ours,
                        theirs.start + new.start..theirs.start + new.end,
                    );
                }
            }
        }
        rest = &rest[count..];
    }
    stretches
}

fn add_conflict(stretches: &mut Vec<Stretch>, ours: Range<usize>, theirs: Range<usize>) {
    match stretches.last_mut() {
        Some(last) if last.winner.is_none() && ours.start - last.ours.end <= NEAR => {
            (last.ours.end, last.theirs.end) = (ours.end, theirs.end);
        }
        _ => stretches.push(Stretch { ours, theirs, winner: None }),
    }
}

/// CRLF if the base starts with it and neither side has a bare LF just above the stretch.
fn line_ending(lines: &[Vec<&[u8]>; 3], stretch: &Stretch) -> &'static str {
    let is_crlf = |side: usize, below: usize| {
        let above = lines[side].iter().take(below.max(1));
        above.rev().find(|line| line.ends_with(b"\n")).map(|line| line.ends_with(b"\r\n"))
    };
    let sides = [is_crlf(OURS, stretch.ours.start), is_crlf(THEIRS, stretch.theirs.start)];
    if is_crlf(BASE, 0) == Some(true) && !sides.contains(&Some(false)) { "\r\n" } else { "\n" }
}
