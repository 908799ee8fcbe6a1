//! Reading task files.

use std::path::Path;

use agentcore_batch::{Error, Name, ReviewSpec, Source, TaskFile};
use proptest::prelude::*;

fn parse(text: &str) -> Result<TaskFile, Error> {
    TaskFile::parse(text, Path::new("/srv/tasks"))
}

fn sample() -> String {
    std::fs::read_to_string(harness::fixture("batch/tasks.jsonl")).unwrap()
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let clean = parse(&sample()).unwrap();
    let saved = parse(&format!("\u{feff}\r\n{}  ", sample().replace('\n', " \r\n\t\r\n"))).unwrap();
    assert!(clean.specs().eq(saved.specs()));
    let specs: Vec<_> = clean.specs().collect();
    assert_eq!(specs[1].id.as_str(), "412");
    assert_eq!(specs[1].repo, Some(Source::Path("/srv/tasks/shop".into())));
    assert_eq!(specs[1].review, Some(ReviewSpec::default()));
}

#[test]
fn every_bad_line_is_named_with_its_cause() {
    let lines = [
        (r#"{"id": "a", "prompt": "x"}"#, ""),
        ("", ""),
        (r#"{"id": "A", "prompt": "x"}"#, "line 3: the id A is taken by line 1"),
        (r#"{"id": "b", "prompt": "x", "write": ["/"]}"#, "line 4: unknown field `write`"),
        (r#"{"id": "../c", "prompt": "x"}"#, "line 5: the id \"../c\" cannot name a branch"),
        (r#"{"id": "d", "prompt": " "}"#, "line 6: the prompt is empty (also line 11)"),
        (r#"{"id": "e"}"#, "line 7: missing field `prompt` (column 11)"),
        (
            r#"{"id": "f", "prompt": "x", "repo": "git@git.example:a"}"#,
            "line 8: a repository is a path, or",
        ),
        (
            r#"{"id": "g", "prompt": "x", "review": {"fail_on": "worst"}}"#,
            "line 9: unknown variant `worst`",
        ),
        (r#"{"id": "h", "prompt": "x"},"#, "line 10: trailing characters"),
        (r#"{"id": "i", "prompt": ""}"#, ""),
    ];
    let error = parse(&lines.map(|(line, _)| line).join("\n")).unwrap_err().to_string();
    let causes: Vec<_> =
        lines.iter().map(|(_, cause)| cause).filter(|cause| !cause.is_empty()).collect();
    assert_eq!(error.lines().count(), causes.len(), "{error}");
    assert!(error.lines().zip(causes).all(|(line, cause)| line.starts_with(cause)), "{error}");
    assert_eq!(parse("\n").unwrap_err().to_string(), "there are no tasks");
}

proptest! {
    #![proptest_config(harness::proptest_config())]

    #[test]
    fn any_file_gives_its_run_a_valid_name(file in "\\PC{0,80}") {
        let name = Name::for_run(file.as_ref(), "/srv".as_ref());
        prop_assert_eq!(name.as_str().parse(), Ok(name.clone()));
        prop_assert_ne!(name, Name::for_run(file.as_ref(), "/srv/other".as_ref()));
    }
}
