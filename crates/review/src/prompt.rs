//! Putting prompts together. The wording is in `prompts/`; all that others wrote goes inside a fence.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::json;

use crate::patch::{Part, Section};
use crate::prepare::{Bundle, Prepared};
use crate::render::escape::fenced;
use crate::{Angle, Brief, ContextItem, ContextKind, Finding, Rule};

const DIFF_LEGEND: &str = include_str!("../prompts/diff.md");
const MAX_LISTED_FILES: usize = 300;

struct Prompt(String);

impl Prompt {
    fn new(text: &str) -> Self {
        Self(text.trim_end().to_owned())
    }

    fn say(&mut self, text: &str) -> &mut Self {
        self.0.extend(["\n\n", text.trim_end()]);
        self
    }

    fn quote(&mut self, heading: &str, material: &str) -> &mut Self {
        self.say(&format!("# {heading}")).say(&fenced("", material))
    }

    fn json(&mut self, heading: &str, material: &impl Serialize) -> &mut Self {
        self.quote(heading, &format!("{:#}", json!(material)))
    }

    fn context(&mut self, item: &ContextItem) -> &mut Self {
        self.quote(&format!("{:?}: {:?}", item.kind, item.name), &item.content)
    }

    fn diff(&mut self, part: &Part) -> &mut Self {
        self.say("# The diff").say(DIFF_LEGEND).say(&fenced("", &part.text))
    }

    fn diff_if_small(&mut self, parts: &[Part]) -> &mut Self {
        match parts {
            [only] => self.diff(only),
            _ => self.say("The diff is not shown here. Search that file for what you need."),
        }
    }

    fn directory(&mut self, bundle: &Bundle) -> &mut Self {
        let files = if bundle.has_files {
            "The working directory has the project as it is after the change."
        } else {
            "The project's files are not available, so do not guess at code that the diff does not show."
        };
        let patch = bundle.patch_name();
        self.say("# What you can read").say(&format!("{files} The whole patch is in `{patch}`."))
    }

    fn end(&mut self, reminder: &str) -> String {
        self.say(reminder);
        std::mem::take(&mut self.0)
    }
}

pub(crate) fn brief(prepared: &Prepared, parts: &[Part]) -> String {
    let Bundle { reference, context, not_gathered, .. } = &prepared.bundle;
    let mut prompt = Prompt::new(include_str!("../prompts/brief.md"));
    let about =
        json!({"title": reference.title, "author": reference.author, "not_gathered": not_gathered});
    prompt.directory(&prepared.bundle).json("The change", &about);
    for item in context {
        prompt.context(item);
    }
    prompt.quote("Changed files", &file_list(&prepared.readable().collect::<Vec<_>>()));
    prompt.diff_if_small(parts).end("Now write the brief, as one JSON object.")
}

/// Each file, or for a great many, each top directory.
pub(crate) fn file_list(sections: &[&Section]) -> String {
    if sections.len() <= MAX_LISTED_FILES {
        return sections.iter().map(|section| section.tally() + "\n").collect();
    }
    let mut directories = BTreeMap::<_, usize>::new();
    for section in sections {
        *directories
            .entry(section.path.split_once('/').map_or(".", |(top, _)| top))
            .or_default() += 1;
    }
    let listed = directories.iter().take(MAX_LISTED_FILES);
    let listed: String = listed.map(|(top, files)| format!("{top:?}: {files} files\n")).collect();
    format!("{listed}{} files in all, under {} top directories", sections.len(), directories.len())
}

/// The prompt for part `number`, counted from 1.
pub(crate) fn angle(
    angle: &Angle,
    bundle: &Bundle,
    brief: &Brief,
    rules: &[Rule],
    parts: &[Part],
    number: usize,
) -> String {
    let mut prompt = Prompt::new(include_str!("../prompts/review.md"));
    prompt.say(include_str!("../prompts/findings.md"));
    prompt.say(&format!("# Your angle: {}", angle.name)).say(&angle.instructions);
    let rules = rules.iter().filter(|rule| !rule.text.is_empty() && rule.covers_angle(&angle.name));
    let dismissed: String =
        rules.map(|rule| format!("[{}] {}\n", rule.category, rule.text)).collect();
    if !dismissed.is_empty() {
        prompt.quote("Findings that this project has dismissed before", &dismissed);
        prompt.say("Raise one of these again only if this change makes it newly wrong.");
    }
    prompt.json("The brief", brief).directory(bundle);
    for item in
        bundle.context.iter().filter(|item| angle.callers && item.kind == ContextKind::Callers)
    {
        prompt.context(item);
    }
    if parts.len() > 1 {
        prompt.say(&format!(
            "The diff is large, and you have part {number} of {}. Others have the rest. Report only on \
             your part, and search the whole patch before you call anything missing.",
            parts.len()
        ));
    }
    prompt
        .diff(&parts[number - 1])
        .end("Now review the change from your angle. End with one JSON object.")
}

/// `earlier` is the first prompt and its answer, for an agent that cannot resume.
pub(crate) fn repair(flaw: &str, earlier: Option<(&str, &str)>) -> String {
    let mut prompt = Prompt::new("");
    if let Some((first, answer)) = earlier {
        prompt.say(first).quote("Your last answer", answer);
    }
    prompt.say(include_str!("../prompts/repair.md"));
    prompt.end(&format!("The reason: {flaw}.")).trim_start().to_owned()
}

pub(crate) fn ask(finding: &Finding, question: &str) -> String {
    Prompt::new(include_str!("../prompts/ask.md"))
        .json("The finding", finding)
        .quote("The question", question)
        .end("Now answer the question.")
}

pub(crate) fn verify(
    bundle: &Bundle,
    reviewed: Option<&str>,
    findings: &[Finding],
    parts: &[Part],
) -> String {
    Prompt::new(include_str!("../prompts/verify.md"))
        .json("The earlier review", &json!({"commit": reviewed, "findings": findings}))
        .directory(bundle)
        .diff_if_small(parts)
        .end("Now give a verdict on each finding. End with one JSON object.")
}
