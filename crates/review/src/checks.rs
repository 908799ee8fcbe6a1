//! Holding what a model says against the diff and the files.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::answer::one_line;
use crate::patch::{Hunk, Line, Section, Side};
use crate::sources::read_inside;
use crate::{Evidence, Finding, Lines, Patch, Placement};

const EXCERPT_CONTEXT: u32 = 2;
const EXCERPT_LINES: usize = 14;
const EXCERPT_WIDTH: usize = 200;

/// The line number and marker that a quote carries when it was copied from a prompt or a read tool.
static GUTTER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)^[ \t]*(?:[0-9]+(?:[\t:|→]| [ +-]?|$)|[+-])").expect("the pattern is valid")
});

pub(crate) struct Checker<'a> {
    patch: &'a Patch,
    checkout: &'a Path,
    /// By path, and by the old path of a renamed file.
    sections: HashMap<&'a str, Vec<&'a Section>>,
    files: HashMap<String, Option<Vec<String>>>,
    /// All that may be quoted from a file, or from the whole diff, with whitespace collapsed.
    quotable: HashMap<Option<String>, String>,
}

impl<'a> Checker<'a> {
    pub(crate) fn new(patch: &'a Patch, checkout: &'a Path) -> Self {
        let mut sections: HashMap<_, Vec<_>> = HashMap::new();
        for section in patch.sections() {
            sections.entry(section.path.as_str()).or_default().push(section);
        }
        for section in patch.sections() {
            if section.status == crate::patch::Status::Renamed {
                sections.entry(section.old_path()).or_insert_with(|| vec![section]);
            }
        }
        Self { patch, checkout, sections, files: HashMap::new(), quotable: HashMap::new() }
    }

    /// The first quote that is not where the model says it is.
    pub(crate) fn invented<'e>(&mut self, evidence: &'e [Evidence]) -> Option<&'e Evidence> {
        evidence.iter().find(|evidence| !self.exists(evidence))
    }

    /// Keeps as much of the anchor as is real, and decides where a comment can go.
    pub(crate) fn place(&mut self, finding: &mut Finding) {
        let claimed = finding.lines.take();
        finding.file = finding.file.take().and_then(|file| self.resolve(&file));
        match (finding.file.clone(), claimed) {
            (Some(file), Some(lines)) => self.place_lines(finding, &file, lines),
            _ => finding.side = Side::New,
        }
        // A suggestion replaces exactly the lines that it was written for.
        if finding.lines != claimed {
            finding.suggestion = None;
        }
        finding.excerpt.truncate(EXCERPT_LINES);
        for line in &mut finding.excerpt {
            line.truncate(line.floor_char_boundary(EXCERPT_WIDTH));
            line.truncate(line.trim_end().len());
        }
    }

    fn place_lines(&mut self, finding: &mut Finding, file: &str, claimed: Lines) {
        let side = finding.side;
        let overlap = |hunk: &'a Hunk| {
            let (first, last) = (hunk.side(side).next()?, hunk.side(side).next_back()?);
            Some((hunk, claimed.overlap([first.number(side), last.number(side)].into())?))
        };
        let sections = self.sections.get(file).into_iter().flatten();
        if let Some((hunk, lines)) = sections.rev().flat_map(|s| &s.hunks).find_map(overlap) {
            let around = lines.widened(EXCERPT_CONTEXT);
            let shown = hunk.lines.iter().filter(|line| around.contains(line.number(side)));
            // A long run from the other side would crowd out the lines in question.
            let shown = shown.filter(|line| line.only.is_none_or(|only| only == side));
            finding.excerpt = shown.take(EXCERPT_LINES).map(Line::numbered).collect();
            (finding.lines, finding.placement) = (Some(lines), Placement::Inline);
        } else if let Some(text) = self.file(file).filter(|_| side == Side::New) {
            finding.lines = claimed.overlap([1, text.len() as u32].into());
            let Some(around) = finding.lines.map(|lines| lines.widened(EXCERPT_CONTEXT)) else {
                return;
            };
            let shown = (around.start..=around.end).zip(&text[around.start as usize - 1..]);
            let line = |(new, text): (u32, &String)| Line {
                only: None,
                old: new,
                new,
                text: text.clone(),
            };
            finding.excerpt = shown.take(EXCERPT_LINES).map(|pair| line(pair).numbered()).collect();
        }
    }

    /// The project's path for a name as a model wrote it.
    fn resolve(&mut self, name: &str) -> Option<String> {
        let name =
            Path::new(name).strip_prefix(self.checkout).ok().and_then(Path::to_str).unwrap_or(name);
        let spellings =
            ["", "./", "a/", "b/"].into_iter().filter_map(|prefix| name.strip_prefix(prefix));
        for path in spellings {
            if let Some(sections) = self.sections.get(path) {
                return Some(sections[0].path.clone());
            }
            if self.file(path).is_some() {
                return Some(path.to_owned());
            }
        }
        None
    }

    fn file(&mut self, path: &str) -> Option<&[String]> {
        let read = || {
            let bytes = read_inside(self.checkout, path)?;
            Some(String::from_utf8_lossy(&bytes).lines().map(str::to_owned).collect())
        };
        self.files.entry(path.to_owned()).or_insert_with(read).as_deref()
    }

    fn exists(&mut self, evidence: &Evidence) -> bool {
        let path = evidence.file.as_ref().and_then(|file| self.resolve(file));
        if evidence.file.is_some() && path.is_none() {
            return false;
        }
        if !self.quotable.contains_key(&path) {
            let text = self.text_of(path.as_deref());
            self.quotable.insert(path.clone(), text);
        }
        let text = &self.quotable[&path];
        is_quoted(&evidence.quote, text)
            || is_quoted(&GUTTER.replace_all(&evidence.quote, ""), text)
    }

    /// The file, then each hunk as it was, as it is and as the diff shows it. NUL keeps them apart.
    fn text_of(&mut self, path: Option<&str>) -> String {
        let mut texts = HashSet::new();
        texts.extend(path.and_then(|path| self.file(path)).map(|lines| lines.join("\n")));
        let sections = match path {
            Some(path) => self.sections.get(path).cloned().unwrap_or_default(),
            None => self.patch.sections().iter().collect(),
        };
        let join = |lines: &mut dyn Iterator<Item = &Line>| {
            lines.flat_map(|line| [line.text.as_str(), "\n"]).collect::<String>()
        };
        for hunk in sections.iter().flat_map(|section| &section.hunks) {
            texts.extend([Side::Old, Side::New].map(|side| join(&mut hunk.side(side))));
            texts.insert(join(&mut hunk.lines.iter()));
        }
        texts.iter().map(|text| one_line(text) + "\0").collect()
    }
}

/// Whitespace may differ, the quote may be fenced, and a line of `...` may stand for omitted lines.
fn is_quoted(quote: &str, text: &str) -> bool {
    let lines: Vec<&str> = quote.lines().map(str::trim).collect();
    let pieces = lines.split(|line| matches!(*line, "..." | "…") || line.starts_with("```"));
    let mut pieces =
        pieces.map(|lines| one_line(&lines.join(" "))).filter(|p| !p.is_empty()).peekable();
    let unticked = |piece: &str| {
        let inner = piece.strip_prefix('`').and_then(|piece| piece.strip_suffix('`'));
        inner.is_some_and(|inner| !inner.is_empty() && text.contains(inner))
    };
    text.contains(&one_line(quote)) && !quote.trim().is_empty()
        || pieces.peek().is_some() && pieces.all(|piece| text.contains(&piece) || unticked(&piece))
}
