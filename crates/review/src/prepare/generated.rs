//! Which files a tool wrote. Only the base is believed, so a change cannot exempt itself from review.

use std::collections::{BTreeMap, HashMap, HashSet};

use globset::{Glob, GlobBuilder, GlobMatcher, GlobSet, GlobSetBuilder};

use super::{base_text, directories_above};
use crate::patch::{Section, Side, Status};
use crate::{Error, Sources};

const MARKER_LINES: usize = 64;

/// Each generated path, and how we know.
pub(super) fn find(
    sections: &[Section],
    patterns: &[String],
    sources: Option<&dyn Sources>,
) -> Result<BTreeMap<String, String>, Error> {
    let globs = globs(patterns)?;
    let mut base = sources.map(|sources| Base { sources, attributes: HashMap::new() });
    let (mut generated, mut written) = (BTreeMap::new(), HashSet::new());
    for section in sections {
        // Moving a source file to a generated file's place does not make it one.
        let mut how = (globs.is_match(&section.path) && globs.is_match(section.old_path()))
            .then_some("it matches a configured pattern");
        if let (None, Some(base)) = (how, &mut base) {
            how = base.how_generated(section)?;
        }
        if let Some(how) = how {
            generated.insert(section.path.clone(), how.to_owned());
        } else {
            written.insert(section.path.as_str());
        }
    }
    generated.retain(|path, _| !written.contains(path.as_str()));
    Ok(generated)
}

/// The configured patterns. One that names a directory covers all that is in it.
pub(crate) fn globs(patterns: &[String]) -> Result<GlobSet, Error> {
    let build = || {
        let mut set = GlobSetBuilder::new();
        for pattern in patterns.iter().map(|pattern| pattern.trim().trim_end_matches('/')) {
            set.add(glob(pattern, "")?).add(glob(pattern, "/**")?);
        }
        set.build()
    };
    build().map_err(|error| Error::Settings(error.to_string()))
}

/// As in git, a pattern with no slash matches a name at any depth.
fn glob(pattern: &str, suffix: &str) -> Result<Glob, globset::Error> {
    let depth = if pattern.contains('/') { "" } else { "**/" };
    let pattern = pattern.trim_start_matches("./").trim_start_matches('/');
    GlobBuilder::new(&format!("{depth}{pattern}{suffix}")).literal_separator(true).build()
}

struct Base<'a> {
    sources: &'a dyn Sources,
    /// By directory: each pattern that mentions `linguist-generated`, and whether it sets it.
    attributes: HashMap<&'a str, Vec<(GlobMatcher, bool)>>,
}

impl<'a> Base<'a> {
    fn how_generated(&mut self, section: &'a Section) -> Result<Option<&'static str>, Error> {
        if self.has_attribute(&section.path)? && self.has_attribute(section.old_path())? {
            return Ok(Some("it is linguist-generated in the base"));
        }
        let in_place = matches!(section.status, Status::Modified | Status::Deleted);
        let loses_marker = section.status == Status::Modified
            && section.changed(Side::Old).any(|line| is_marker(&line.text))
            && !section.changed(Side::New).any(|line| is_marker(&line.text));
        if !in_place || loses_marker || section.binary {
            return Ok(None);
        }
        let text = base_text(self.sources, &section.path)?.unwrap_or_default();
        Ok(text
            .lines()
            .take(MARKER_LINES)
            .any(is_marker)
            .then_some("it is marked DO NOT EDIT in the base"))
    }

    /// The last matching line of the deepest file decides.
    fn has_attribute(&mut self, path: &'a str) -> Result<bool, Error> {
        let mut is_set = false;
        for dir in directories_above(path) {
            if !self.attributes.contains_key(dir) {
                let text = base_text(self.sources, &format!("{dir}.gitattributes"))?;
                self.attributes
                    .insert(dir, text.unwrap_or_default().lines().filter_map(attribute).collect());
            }
            let found =
                self.attributes[dir].iter().rfind(|(glob, _)| glob.is_match(&path[dir.len()..]));
            is_set = found.map_or(is_set, |(_, sets)| *sets);
        }
        Ok(is_set)
    }
}

fn attribute(line: &str) -> Option<(GlobMatcher, bool)> {
    let mut words = line.split_whitespace();
    let pattern = words.next().filter(|pattern| !pattern.starts_with(['#', '!', '"']))?;
    let name = "linguist-generated";
    let word =
        words.rfind(|word| word.trim_start_matches(['-', '!']).split('=').next() == Some(name))?;
    // Braces are plain characters to git.
    let pattern = pattern.replace('{', "[{]").replace('}', "[}]");
    Some((glob(&pattern, "").ok()?.compile_matcher(), word.trim_end_matches("=true") == name))
}

fn is_marker(line: &str) -> bool {
    line.starts_with("// Code generated ") && line.trim_end().ends_with(" DO NOT EDIT.")
}
