//! The diff as models read it: every line numbered, in parts that each fit one prompt.

use super::{Section, Status};

#[derive(Debug, Default)]
pub(crate) struct Part {
    pub(crate) text: String,
    /// The files that have a line in it.
    pub(crate) paths: Vec<String>,
}

/// Keeps each file whole if it fits in a part, else each hunk, else each line. Nothing is left out.
pub(crate) fn split<'a>(
    sections: impl IntoIterator<Item = &'a Section>,
    limit: usize,
) -> Vec<Part> {
    let mut parts = Vec::new();
    let mut part = Part::default();
    for section in sections {
        let title = title(section);
        let hunks: Vec<Vec<String>> = (section.hunks.iter())
            .map(|hunk| {
                let lines = hunk.lines.iter().map(|line| line.numbered() + "\n");
                std::iter::once(format!("@@ {}\n", hunk.heading)).chain(lines).collect()
            })
            .collect();
        let size = |lines: &[String]| lines.iter().map(String::len).sum::<usize>();
        let whole = title.len() + hunks.iter().map(|lines| size(lines)).sum::<usize>();
        if !part.text.is_empty() && part.text.len() + whole > limit {
            parts.push(std::mem::take(&mut part));
        }
        part.open(section, &title);
        for lines in &hunks {
            let fits_alone = title.len() + size(lines) <= limit;
            for (index, line) in lines.iter().enumerate() {
                let needed = if index == 0 && fits_alone { size(lines) } else { line.len() };
                if part.text.len() > title.len() && part.text.len() + needed > limit {
                    parts.push(std::mem::take(&mut part));
                    part.open(section, &title);
                }
                part.text.push_str(line);
            }
        }
    }
    parts.extend((!part.text.is_empty()).then_some(part));
    parts
}

impl Part {
    fn open(&mut self, section: &Section, title: &str) {
        self.text.push_str(title);
        self.paths.push(section.path.clone());
    }
}

/// Paths are quoted, so that a name with a line break cannot pose as more of the diff.
fn title(section: &Section) -> String {
    let what = match section.status {
        Status::Added => "added".to_owned(),
        Status::Deleted => "deleted".to_owned(),
        Status::Modified => "modified".to_owned(),
        Status::Renamed => format!("renamed from {:?}", section.old_path()),
        Status::Copied => format!("copied from {:?}", section.old_path()),
    };
    let modes = section.modes.iter().filter(|mode| *mode != "new file mode 100644");
    let details: Vec<&str> = std::iter::once(&what).chain(modes).map(String::as_str).collect();
    format!("=== {:?} ({})\n", section.path, details.join(", "))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::Patch;

    proptest! {
        #[test]
        fn every_line_is_in_one_part_under_its_file(
            files in prop::collection::vec(1..60usize, 1..6),
            limit in 60..900usize,
        ) {
            let (mut text, mut expected) = (String::new(), Vec::new());
            for (file, count) in files.iter().enumerate() {
                text += &format!("--- /dev/null\n+++ b/f{file}\n@@ -0,0 +1,{count} @@\n");
                for line in 1..=*count {
                    text += "+text\n";
                    expected.push(format!("=== \"f{file}\" (added){line:>5} +text"));
                }
            }
            let mut seen = Vec::new();
            for part in split(Patch::parse(text).unwrap().sections(), limit) {
                prop_assert!(part.text.len() <= limit);
                let mut title = "";
                for line in part.text.lines().filter(|line| !line.starts_with("@@")) {
                    if line.starts_with("===") {
                        title = line;
                    } else {
                        seen.push(format!("{title}{line}"));
                    }
                }
            }
            prop_assert_eq!(seen, expected);
        }
    }
}
