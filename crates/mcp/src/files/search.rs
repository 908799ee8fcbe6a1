//! `search_files`.

use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};
use grep_regex::RegexMatcherBuilder;
use grep_searcher::sinks::Bytes;
use grep_searcher::{BinaryDetection, SearcherBuilder};
use ignore::WalkBuilder;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{FileError, Roots, clip, push_line};

pub(super) const DESCRIPTION: &str = "Search files for a regular expression. Gives up to 200 hits \
    as path:line: text. Skips binary files, files over 4 MiB, symbolic links, and what git ignores \
    unless path names it.";

const MAX_HITS: usize = 200;
const MAX_HIT_BYTES: usize = 1000;
const MAX_FILE_BYTES: u64 = 4 << 20;

/// The arguments of `search_files`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SearchFiles {
    /// A regular expression, matched within a line. Start it with (?i) to ignore case.
    pub pattern: String,
    /// The file or directory to search; the workspace by default.
    pub path: Option<String>,
    /// Only files that match this glob, such as *.rs or src/**/*.ts.
    pub glob: Option<String>,
}

impl Roots {
    /// The lines that match, in order of path.
    pub fn search_files(&self, input: &SearchFiles) -> Result<String, FileError> {
        let matcher = RegexMatcherBuilder::new().multi_line(true).crlf(true).build(&input.pattern);
        let matcher = matcher.map_err(|error| FileError::Pattern(error.to_string()))?;
        let glob = input.glob.as_deref().filter(|it| !it.is_empty()).map(glob).transpose()?;
        let (start, _) = self.open(input.path.as_deref().unwrap_or("."))?;
        let mut searcher = SearcherBuilder::new()
            .line_terminator(grep_matcher::LineTerminator::crlf())
            .binary_detection(BinaryDetection::quit(0))
            .build();
        let roots = self.clone();
        let walk = WalkBuilder::new(&start)
            .hidden(false)
            .ignore(false)
            .git_global(false)
            .sort_by_file_name(Ord::cmp)
            .filter_entry(move |entry| roots.allows(entry.path()))
            .build();

        let (mut answer, mut hits, mut skipped, mut is_full) = (String::new(), 0, 0, false);
        for entry in walk {
            let Ok(entry) = entry.inspect_err(|error| skipped += usize::from(error.is_io())) else {
                continue;
            };
            let (path, name) = (entry.path(), self.shorten(entry.path()));
            let below_start = path.strip_prefix(&start).unwrap_or(name);
            let wanted = |glob: &GlobMatcher| glob.is_match(name) || glob.is_match(below_start);
            if !entry.file_type().is_some_and(|it| it.is_file())
                || !glob.as_ref().is_none_or(wanted)
            {
                continue;
            }
            let sink = Bytes(|number, line: &[u8]| {
                let hit = format!("{}:{number}: {}", name.display(), clip(line, MAX_HIT_BYTES));
                hits += 1;
                is_full = hits > MAX_HITS || !push_line(&mut answer, &hit);
                Ok(!is_full)
            });
            let searched =
                self.open_small(path).map(|it| searcher.search_file(&matcher, &it, sink));
            skipped += usize::from(!matches!(searched, Some(Ok(()))));
            if is_full {
                return Ok(answer + "[truncated: narrow the pattern, path or glob]\n");
            }
        }
        if answer.is_empty() {
            answer.push_str("[no matches]\n");
        }
        if skipped > 0 {
            answer += &format!("[not searched: {skipped} over 4 MiB or unreadable]\n");
        }
        Ok(answer)
    }

    /// The walk goes by path and could be misled, so each file is opened from the root again.
    fn open_small(&self, path: &Path) -> Option<std::fs::File> {
        let file = self.open_real(path).ok()?;
        file.metadata().is_ok_and(|it| it.is_file() && it.len() <= MAX_FILE_BYTES).then_some(file)
    }
}

/// As in `.gitignore`, a glob with no slash matches at any depth.
fn glob(glob: &str) -> Result<GlobMatcher, FileError> {
    let depth = if glob.contains('/') { "" } else { "**/" };
    let glob = format!("{depth}{}", glob.trim_start_matches("./"));
    let built = GlobBuilder::new(&glob).literal_separator(true).build();
    Ok(built.map_err(|error| FileError::Pattern(error.to_string()))?.compile_matcher())
}
