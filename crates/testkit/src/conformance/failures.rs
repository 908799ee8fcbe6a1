//! A provider that fails.

use agentcore_types::{Ending, Event};

use crate::{Action, Cut, Reply, Rig};

/// Agents left to themselves make dozens of requests over minutes.
const MOST_REQUESTS: usize = 8;

async fn ending_after(rig: &Rig, failure: Reply) -> Ending {
    rig.model.push([failure.forever()]);
    let (report, _) = rig.run(rig.request("Hello.")).await;
    assert!(rig.model.request_count() <= MOST_REQUESTS, "{} requests", rig.model.request_count());
    report.ending
}

/// The ending is `failed`, with the provider's message.
pub async fn a_lasting_401_fails(rig: Rig) {
    let ending = ending_after(&rig, Reply::status(401, "WORDS-OF-THE-PROVIDER")).await;
    assert!(
        matches!(&ending, Ending::Failed { message } if message.contains("WORDS-OF-THE-PROVIDER")),
        "{ending}"
    );
}

/// The ending is `no_capacity`, with the provider's message and its reset time.
pub async fn a_lasting_429_is_no_capacity(rig: Rig) {
    let ending =
        ending_after(&rig, Reply::status(429, "WORDS-OF-THE-PROVIDER").header("retry-after", 3600))
            .await;
    let has_both = matches!(&ending, Ending::NoCapacity { message, resets_at: Some(_) } if message.contains("WORDS-OF-THE-PROVIDER"));
    assert!(has_both, "{ending}");
}

/// The ending is `no_capacity`, after the gateway's retries alone.
pub async fn a_lasting_529_is_no_capacity(rig: Rig) {
    let ending =
        ending_after(&rig, Reply::status(529, "WORDS-OF-THE-PROVIDER").header("retry-after-ms", 1))
            .await;
    assert!(
        matches!(&ending, Ending::NoCapacity { message, .. } if message.contains("WORDS-OF-THE-PROVIDER")),
        "{ending}"
    );
}

/// Half an answer is never a success.
pub async fn a_lasting_cut_stream_fails(rig: Rig) {
    let ending = ending_after(
        &rig,
        Reply::text("Half of this answer arrives.").chunk_bytes(4).cut(Cut::Midway),
    )
    .await;
    assert!(matches!(ending, Ending::Failed { .. }), "{ending}");
}

/// The gateway tries again, and says so.
pub async fn one_429_is_survived(rig: Rig) {
    rig.script([
        Reply::status(429, "Slow down.").header("retry-after-ms", 1).into(),
        Action::say("Here."),
    ]);
    let (report, events) = rig.complete(rig.request("Hello.")).await;
    assert_eq!(report.text, "Here.");
    assert!(
        events.iter().any(|event| matches!(event, Event::Retry { attempt: 1, .. })),
        "{events:#?}"
    );
}
