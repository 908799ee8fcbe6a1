use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;

use agentcore_ops::{Appended, Entry, Ledger, LedgerError};
use agentcore_types::{Ending, Report, WorkRef};
use jiff::Timestamp;
use proptest::prelude::*;
use tempfile::TempDir;

use crate::{DAY, at, entry};

const FIRST_DAY: &str = "2027-01-01.jsonl";

/// A ledger whose first day holds `contents`, and the path of that day.
fn ledger_with(contents: impl AsRef<[u8]>) -> (TempDir, Ledger, PathBuf) {
    let dir = tempfile::tempdir().unwrap();
    let (ledger, day) = (Ledger::new(dir.path()), dir.path().join(FIRST_DAY));
    fs::write(&day, contents).unwrap();
    (dir, ledger, day)
}

fn line(session: &str, seconds: i64) -> String {
    serde_json::to_string(&entry(session, seconds, 1)).unwrap()
}

fn sessions(ledger: &Ledger) -> Vec<String> {
    ledger.read_since(Timestamp::MIN).unwrap().into_iter().map(|entry| entry.session).collect()
}

#[test]
fn the_sample_is_what_we_write() {
    let dir = tempfile::tempdir().unwrap();
    let (sample, copy) = (Ledger::new(harness::fixture("ledger")), Ledger::new(dir.path()));
    for entry in sample.read_since(Timestamp::MIN).unwrap() {
        copy.append(&entry).unwrap();
    }
    for day in [FIRST_DAY, "2027-01-02.jsonl"] {
        let read = |ledger: &Ledger| fs::read_to_string(ledger.dir().join(day)).unwrap();
        assert_eq!(read(&copy), read(&sample));
    }
}

#[test]
fn only_an_append_creates_anything_and_it_is_private() {
    let dir = tempfile::tempdir().unwrap();
    let ledger = Ledger::new(dir.path().join("state/ledger"));
    assert!(sessions(&ledger).is_empty());
    assert_eq!(ledger.trim_before(Timestamp::MAX).unwrap(), 0);
    assert!(!dir.path().join("state").exists());

    ledger.append(&entry("a", 0, 1)).unwrap();
    let mode = |name| ledger.dir().join(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!([mode(""), mode(FIRST_DAY)], [0o700, 0o600]);
}

#[test]
fn a_session_is_recorded_once_even_if_its_end_moves_to_another_day() {
    for durations in [[1_000, 7_200_000], [7_200_000, 1_000], [1_000, 1_000]] {
        let (_dir, ledger, _) = ledger_with("");
        let mut other = entry("other", 0, 1);
        other.work = WorkRef::new("s1");
        ledger.append(&other).unwrap();

        let results = durations.map(|duration_ms| {
            let mut report = Report::new("s1", "codex", Ending::Cancelled, at(DAY - 3600));
            report.duration_ms = duration_ms;
            ledger.append(&Entry::from(&report)).unwrap()
        });
        assert_eq!(results, [Appended::Written, Appended::AlreadyThere]);
        assert_eq!(sessions(&ledger), ["other", "s1"]);
    }
}

#[test]
fn an_append_cut_at_any_byte_is_repaired_by_the_next() {
    let (whole, cut) = (line("a", 0) + "\n", line("b-é", 1));
    for length in 1..=cut.len() {
        let fragment = &cut.as_bytes()[..length];
        let (dir, ledger, _) = ledger_with([whole.as_bytes(), fragment].concat());
        let is_torn = length < cut.len();
        assert_eq!(sessions(&ledger).len(), if is_torn { 1 } else { 2 });

        ledger.append(&entry("b-é", 1, 1)).unwrap();
        ledger.append(&entry("c", 2, 1)).unwrap();
        assert_eq!(sessions(&ledger), ["a", "b-é", "c"]);
        assert_eq!(
            fs::read(dir.path().join("torn")).ok(),
            is_torn.then(|| [fragment, b"\n"].concat())
        );
    }
}

#[test]
fn a_new_session_is_appended_alike_whatever_the_day_ends_in() {
    let (whole, long) = (line("a", 1) + "\n", line(&"b".repeat(40_000), 2));
    let blank = "\n".repeat(40_000);
    let endings = ["", whole.trim_end(), &whole[..30], &long, &long[..30_000], &blank];
    for (lines, ending) in [0, 1, 500].into_iter().flat_map(|it| endings.map(|end| (it, end))) {
        let contents = whole.repeat(lines) + ending;
        let (searched, unsearched) = (ledger_with(&contents), ledger_with(&contents));
        searched.1.append(&entry("new", 3, 1)).unwrap();
        unsearched.1.append_new(&entry("new", 3, 1)).unwrap();
        for file in [FIRST_DAY, "torn"] {
            let read = |dir: &TempDir| fs::read(dir.path().join(file)).ok();
            assert!(read(&searched.0) == read(&unsearched.0), "{file} after {lines} lines");
        }
    }
}

#[test]
fn a_file_saved_by_an_editor_reads_the_same() {
    let (_dir, ledger, _) =
        ledger_with(format!("\u{feff}{}\r\n\r\n  \r\n{}\r\n\r\n", line("a", 0), line("b", 1)));
    assert_eq!(ledger.append(&entry("a", 0, 1)).unwrap(), Appended::AlreadyThere);
    ledger.append(&entry("c", 2, 1)).unwrap();
    assert_eq!(sessions(&ledger), ["a", "b", "c"]);
}

#[test]
fn a_bad_line_fails_reads_but_not_appends() {
    let good = line("a", 0);
    for (rest, cause) in [
        (format!("{{oops\n{good}"), "is not a ledger entry: key must be a string at column 2"),
        (good.replace("0.01", "-1"), "is not a valid amount"),
        ("x".repeat(1024 * 1024 + 1), "it is longer than 1048576 bytes"),
        (good.replace(r#""version":1"#, r#""version":2"#), "has ledger version 2, not 1"),
        (r#"{"version":2}"#.to_owned(), "has ledger version 2, not 1"),
    ] {
        let (_dir, ledger, day) = ledger_with(format!("{good}\n\n{rest}\n"));
        let error = ledger.spend(Timestamp::MIN, None).unwrap_err().to_string();
        assert!(
            error.starts_with(&format!("line 3 of {} ", day.display())) && error.contains(cause),
            "{error}"
        );

        assert_eq!(ledger.append(&entry("b", 1, 1)).unwrap(), Appended::Written);
        assert!(fs::read_to_string(day).unwrap().ends_with(&format!("{rest}\n{}\n", line("b", 1))));
    }
}

#[test]
fn an_entry_that_could_not_be_told_apart_or_read_back_is_refused() {
    let (_dir, ledger, _) = ledger_with("");
    assert!(matches!(ledger.append(&entry("", 0, 1)), Err(LedgerError::NoSession)));
    let huge = entry(&"x".repeat(1024 * 1024), 0, 1);
    assert!(matches!(ledger.append(&huge), Err(LedgerError::TooLarge { .. })));
    assert!(sessions(&ledger).is_empty());
}

#[test]
fn a_day_that_cannot_be_read_is_an_error_and_not_empty() {
    let (_dir, ledger, day) = ledger_with("");
    fs::remove_file(&day).unwrap();
    fs::create_dir(&day).unwrap();
    assert!(matches!(ledger.read_since(at(0)), Err(LedgerError::Io { path, .. }) if path == day));
}

#[test]
fn trimming_keeps_every_other_byte_and_rewrites_only_if_needed() {
    let rest = format!("junk\r\n\n {}\n{{\"torn", line("new", 10));
    let (_dir, ledger, day) = ledger_with(format!("{}\n{rest}", line("old", 9)));
    assert_eq!(ledger.trim_before(at(10)).unwrap(), 1);
    assert_eq!(fs::read_to_string(&day).unwrap(), rest);

    let inode = day.metadata().unwrap().ino();
    assert_eq!(ledger.trim_before(at(10)).unwrap(), 0);
    assert_eq!(day.metadata().unwrap().ino(), inode);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, ..harness::proptest_config() })]

    #[test]
    fn reads_and_trims_agree_with_a_list(
        drawn in prop::collection::btree_map("(?s).{1,6}", (-6..6i64, "(?s).{0,6}", 0..1u64 << 40), 0..12),
        cutoff in -6..6i64,
    ) {
        let (_dir, ledger, _) = ledger_with("");
        let mut list = Vec::new();
        for (session, (third, key, nanos)) in drawn {
            let mut entry = Entry::new(session, at(third * DAY / 3));
            entry.work = WorkRef::new(key);
            entry.cost_usd = Some(agentcore_types::Usd::from_nanos(nanos));
            prop_assert_eq!(ledger.append(&entry).unwrap(), Appended::Written);
            prop_assert_eq!(ledger.append(&entry).unwrap(), Appended::AlreadyThere);
            list.push(entry);
        }
        list.sort_by_key(|entry| entry.time.as_second() / DAY);
        let cutoff = at(cutoff * DAY / 3);
        let (kept, old): (Vec<_>, Vec<_>) = list.into_iter().partition(|entry| entry.time >= cutoff);

        prop_assert_eq!(&ledger.read_since(cutoff).unwrap(), &kept);
        prop_assert_eq!(ledger.trim_before(cutoff).unwrap(), old.len());
        prop_assert_eq!(ledger.read_since(Timestamp::MIN).unwrap(), kept);
    }
}
