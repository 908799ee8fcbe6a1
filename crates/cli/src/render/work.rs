//! What a run left behind: files, repositories, a branch, and the verdict of its check.

use agentcore::types::{Change, ChangeKind, Report};

use super::style::{BAD, FAINT, GOOD, STRONG, WARN};
use super::text::{brief, count, inert};

const FILES_SHOWN: usize = 12;
const OUTPUT_LINES_SHOWN: usize = 15;
const PATH_WIDTH: usize = 200;

pub(crate) fn lines(report: &Report) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(check) = report.checks.last() {
        let command = brief(&check.command, 80);
        if check.failure.is_some() {
            lines.push(format!("check {BAD}failed{BAD:#}: {command}"));
            let output = inert(check.output.trim_end());
            let skipped = output.lines().count().saturating_sub(OUTPUT_LINES_SHOWN);
            lines.extend(
                output.lines().skip(skipped).map(|line| format!("  {FAINT}{line}{FAINT:#}")),
            );
        } else {
            lines.push(format!("check {GOOD}passed{GOOD:#}: {command}"));
        }
    }
    if let Some(changes) = report.changed_files.as_ref().filter(|changes| !changes.is_empty()) {
        let undo = format!(" {FAINT}(agentcore undo {}){FAINT:#}", report.id);
        let undo = if report.undoable { undo.as_str() } else { "" };
        lines.push(format!("changed {}{undo}", count(changes.len() as u64, "file")));
        lines.extend(changes.iter().take(FILES_SHOWN).map(|file| format!("  {}", change(file))));
        if changes.len() > FILES_SHOWN {
            lines.push(format!("  and {} more", changes.len() - FILES_SHOWN));
        }
    }
    for metadata in &report.created_repositories {
        lines.push(format!(
            "{WARN}created the repository {}{WARN:#}; read its configuration before you run git there",
            brief(metadata, PATH_WIDTH)
        ));
    }
    if let Some(branch) = &report.branch {
        lines.push(format!(
            "branch {STRONG}{}{STRONG:#} at {:.12}",
            inert(&branch.name),
            branch.commit
        ));
    }
    lines
}

pub(crate) fn change(change: &Change) -> String {
    let to = path(&change.path);
    match &change.kind {
        ChangeKind::Added => format!("A {to}"),
        ChangeKind::Modified => format!("M {to}"),
        ChangeKind::Deleted => format!("D {to}"),
        ChangeKind::Renamed { from } => format!("R {} → {to}", path(from)),
    }
}

/// A path that a session may have chosen, on one line.
pub(crate) fn path(path: &std::path::Path) -> String {
    inert(&path.to_string_lossy()).replace('\n', "\\n")
}
