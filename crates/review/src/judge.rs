//! From many angles' claims to one list. No model is involved, and the same input gives the same list.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use sha2::{Digest, Sha256};

use crate::answer::one_line;
use crate::checks::Checker;
use crate::patch::Side;
use crate::{Comparator, Finding, LeftOut, Omission, Pin, Rule, RuleAction, Settings};

pub(crate) struct Judge<'a> {
    pub(crate) settings: &'a Settings,
    pub(crate) comparator: &'a dyn Comparator,
    pub(crate) generated: HashSet<&'a str>,
    /// Those of this review's scope.
    pub(crate) rules: &'a [Rule],
    /// What earlier reviews reported.
    pub(crate) reported: &'a [Finding],
}

#[derive(Debug, Default)]
pub(crate) struct Judgement {
    pub(crate) findings: Vec<Finding>,
    pub(crate) left_out: Vec<LeftOut>,
    /// As they were before.
    pub(crate) downranked: Vec<LeftOut>,
}

impl Judge<'_> {
    pub(crate) fn judge(&self, claims: Vec<Finding>, checker: &mut Checker<'_>) -> Judgement {
        let mut judgement = Judgement::default();
        let mut sound = Vec::new();
        for mut finding in claims {
            checker.place(&mut finding);
            match self.admit(&mut finding, checker) {
                Ok(()) => sound.push(finding),
                Err(why) => {
                    finding.id = id(&finding, 0);
                    judgement.left_out.push(LeftOut { why, finding });
                }
            }
        }
        let order: Vec<_> =
            self.settings.all_angles().into_iter().map(|angle| angle.name).collect();
        let mut reported: HashMap<_, Vec<_>> = HashMap::new();
        for finding in self.reported {
            reported.entry(&finding.file).or_default().push(finding);
        }
        for mut finding in merge(sound, &order, self.comparator) {
            if let Some(rule) = self.rule_for(&finding) {
                let why = Omission::Rule { rule: rule.to_string() };
                let hit = LeftOut { why, finding: finding.clone() };
                if rule.action == RuleAction::Drop {
                    judgement.left_out.push(hit);
                    continue;
                }
                judgement.downranked.push(hit);
                finding.severity = finding.severity.lowered();
            }
            let mut earlier = reported.get(&finding.file).into_iter().flatten();
            if earlier.any(|earlier| self.repeats(&finding, earlier)) {
                judgement.left_out.push(LeftOut { why: Omission::AlreadyReported, finding });
            } else {
                judgement.findings.push(finding);
            }
        }
        sort(&mut judgement.findings, &order);
        judgement
    }

    fn admit(&self, finding: &mut Finding, checker: &mut Checker<'_>) -> Result<(), Omission> {
        if finding.file.as_deref().is_some_and(|file| self.generated.contains(file)) {
            return Err(Omission::Generated);
        }
        if let Some(evidence) = checker.invented(&finding.evidence) {
            return Err(Omission::InventedEvidence { quote: evidence.quote.clone() });
        }
        let mut pins = self.settings.pins.iter();
        match pins.find(|(category, _)| category.trim().to_lowercase() == finding.category) {
            Some((_, Pin::Off)) => return Err(Omission::PinnedOff),
            Some((_, Pin::To(severity))) => finding.severity = *severity,
            None => {}
        }
        Ok(())
    }

    fn rule_for(&self, finding: &Finding) -> Option<&Rule> {
        let matching = self.rules.iter().filter(|rule| rule.matches(finding, self.comparator));
        matching.min_by_key(|rule| rule.action != RuleAction::Drop)
    }

    /// Lines move between pushes, so the code stands in for them. The same complaint about other
    /// code in the file is news, and so is one that has become more severe.
    fn repeats(&self, finding: &Finding, earlier: &Finding) -> bool {
        let quotes = |finding: &Finding| -> HashSet<_> {
            finding.evidence.iter().map(|evidence| one_line(&evidence.quote)).collect()
        };
        let (now, then) = (quotes(finding), quotes(earlier));
        let same_quote = now.iter().any(|a| then.iter().any(|b| a.contains(b) || b.contains(a)));
        let same_code =
            same_quote || overlaps(finding, earlier) || now.is_empty() || then.is_empty();
        let same_point = reads_alike(finding, earlier, self.comparator)
            || same_quote && finding.category == earlier.category;
        finding.severity <= earlier.severity && same_code && same_point
    }
}

/// Folds duplicates together, sorts, and gives out ids.
///
/// The most severe go first, so a kept finding is never replaced and no two kept ones are
/// duplicates. That is why merging again changes nothing.
fn merge(
    mut findings: Vec<Finding>,
    order: &[String],
    comparator: &dyn Comparator,
) -> Vec<Finding> {
    sort(&mut findings, order);
    findings.sort_by_key(|finding| (Reverse(finding.severity), rank(finding, order)));
    let mut kept: Vec<Finding> = Vec::new();
    let mut by_file: HashMap<Option<String>, Vec<usize>> = HashMap::new();
    for finding in findings {
        let neighbours = by_file.entry(finding.file.clone()).or_default();
        match neighbours.iter().find(|&&at| is_duplicate(&kept[at], &finding, comparator)) {
            Some(&at) => absorb(&mut kept[at], finding),
            None => {
                neighbours.push(kept.len());
                kept.push(finding);
            }
        }
    }
    sort(&mut kept, order);
    assign_ids(&mut kept, HashSet::new());
    kept
}

pub(crate) fn is_duplicate(a: &Finding, b: &Finding, comparator: &dyn Comparator) -> bool {
    a.file == b.file
        && overlaps(a, b)
        && (a.file.is_some() && a.category == b.category || reads_alike(a, b, comparator))
}

fn overlaps(a: &Finding, b: &Finding) -> bool {
    a.side == b.side
        && match (a.lines, b.lines) {
            (Some(a), Some(b)) => a.overlap(b).is_some(),
            (a, b) => a == b,
        }
}

fn reads_alike(a: &Finding, b: &Finding, comparator: &dyn Comparator) -> bool {
    a.title == b.title || comparator.alike(a.wording(), b.wording())
}

fn absorb(kept: &mut Finding, other: Finding) {
    for angle in std::iter::once(other.angle).chain(other.also_from) {
        if angle != kept.angle && !kept.also_from.contains(&angle) {
            kept.also_from.push(angle);
        }
    }
    for source in other.sources {
        if !kept.sources.contains(&source) {
            kept.sources.push(source);
        }
    }
    if kept.suggestion.is_none() && kept.lines == other.lines {
        kept.suggestion = other.suggestion;
    }
}

fn rank(finding: &Finding, order: &[String]) -> Option<usize> {
    order.iter().position(|angle| *angle == finding.angle)
}

fn sort(findings: &mut [Finding], order: &[String]) {
    fn key<'a>(f: &'a Finding, order: &[String]) -> impl Ord + use<'a> {
        let place = (f.file.is_none(), &f.file, f.lines.map(|lines| lines.start));
        (
            Reverse(f.severity),
            place,
            rank(f, order),
            &f.title,
            f.lines,
            f.side,
            &f.category,
            &f.body,
        )
    }
    findings.sort_by(|a, b| key(a, order).cmp(&key(b, order)));
}

/// Gives each finding an id that neither another of them nor `taken` has.
pub(crate) fn assign_ids(findings: &mut [Finding], mut taken: HashSet<String>) {
    for finding in findings {
        let mut ids = (0..).map(|collisions| id(finding, collisions));
        finding.id = ids.find(|id| taken.insert(id.clone())).expect("the candidates never end");
    }
}

fn id(finding: &Finding, collisions: usize) -> String {
    let side = if finding.side == Side::Old { "old" } else { "new" };
    let lines = finding.lines.map(|lines| lines.to_string()).unwrap_or_default();
    let key =
        [finding.file.as_deref().unwrap_or_default(), side, &lines, &finding.title].join("\0");
    hex::encode(&Sha256::digest(key + &"\0".repeat(collisions))[..4])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;
    use crate::{Lines, Severity, WordOverlap};

    const ANGLES: [&str; 3] = ["general", "docs", "side_effects"];

    fn finding() -> impl Strategy<Value = Finding> {
        let place = (select(&["a", "b"]), prop::option::of((1..9u32, 0..4u32)), any::<bool>());
        let severity = select(&[Severity::Info, Severity::Medium, Severity::High]);
        let title = "(lock|leak|race|null)( (lock|leak|race|null|file)){0,2}";
        (prop::option::of(place), select(&ANGLES), select(&["bug", "docs"]), severity, title)
            .prop_map(|(place, angle, category, severity, title)| Finding {
                file: place.map(|(file, ..)| file.into()),
                lines: place
                    .and_then(|p| p.1)
                    .map(|(start, more)| Lines { start, end: start + more }),
                side: if place.is_some_and(|p| p.2) { Side::Old } else { Side::New },
                angle: angle.into(),
                category: category.into(),
                severity,
                title,
                ..Finding::default()
            })
    }

    fn merged(findings: Vec<Finding>) -> Vec<Finding> {
        merge(findings, &ANGLES.map(String::from), &WordOverlap)
    }

    fn findings() -> impl Strategy<Value = Vec<Finding>> {
        prop::collection::vec(finding(), 0..24)
    }

    proptest! {
        #[test]
        fn the_order_of_arrival_changes_nothing(
            (findings, shuffled) in findings().prop_flat_map(|f| (Just(f.clone()), Just(f).prop_shuffle()))
        ) {
            prop_assert_eq!(merged(findings), merged(shuffled));
        }

        #[test]
        fn merging_is_idempotent(findings in findings()) {
            let once = merged(findings);
            prop_assert_eq!(merged(once.clone()), once);
        }

        #[test]
        fn ids_are_unique(findings in findings()) {
            let kept = merged(findings);
            prop_assert_eq!(kept.iter().map(|f| &f.id).collect::<HashSet<_>>().len(), kept.len());
        }

        #[test]
        fn each_claim_lives_on_in_one_at_least_as_severe(findings in findings()) {
            let kept = merged(findings.clone());
            for claim in &findings {
                let stands_for_it = |f: &Finding| {
                    is_duplicate(f, claim, &WordOverlap)
                        && f.severity >= claim.severity
                        && (f.angle == claim.angle || f.also_from.contains(&claim.angle))
                };
                prop_assert!(kept.iter().any(stands_for_it));
            }
        }
    }

    #[test]
    fn colliding_hashes_still_give_distinct_ids() {
        let mut twins = [Finding::default(), Finding::default()];
        assign_ids(&mut twins, HashSet::new());
        assert_ne!(twins[0].id, twins[1].id);
    }
}
