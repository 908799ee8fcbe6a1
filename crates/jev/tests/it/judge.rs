use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, UNIX_EPOCH};

use agentcore_jev::testing::{Fake, Reply, Scripted};
use agentcore_jev::{
    CancellationToken, Client, Error, Judge, Mode, Reason, Request, Response, Settings,
};

use crate::{KEY, answer, request};

fn good() -> Result<Response, Error> {
    Ok(serde_json::from_value(answer()).unwrap())
}

fn judge(results: impl IntoIterator<Item = Result<Response, Error>>) -> Judge {
    Judge::new(Settings::typesafe(), Arc::new(Scripted::new(results)), |_| Some(KEY.into()))
}

async fn evaluate(judge: &Judge, request: &Request) -> (Option<Reason>, u32) {
    let decision = judge.evaluate(request, &CancellationToken::new()).await;
    (decision.outcome.err().map(|fallback| fallback.reason), decision.requests)
}

#[tokio::test]
async fn nothing_is_sent_until_all_is_in_order() {
    let provider = Arc::new(Scripted::new([good()]));
    let judge = Judge::new(Settings::default(), provider.clone(), |_| Some("  ".into()));
    assert_eq!(evaluate(&judge, &request()).await, (Some(Reason::Disabled), 0));
    assert_eq!(judge.status().mode, Mode::Disabled);
    judge.configure(Settings::typesafe());
    assert_eq!(evaluate(&judge, &Request::new("")).await, (Some(Reason::Rejected), 0));
    assert_eq!(evaluate(&judge, &request()).await, (Some(Reason::Unconfigured), 0));
    assert_eq!(judge.status().mode, Mode::Unconfigured);
    assert_eq!(provider.requests(), []);
}

#[tokio::test(start_paused = true)]
async fn three_transient_failures_cool_down_and_a_success_recovers() {
    let seconds = Arc::new(AtomicU64::new(0));
    let clock = seconds.clone();
    let judge = judge([Err(Error::Timeout), Err(Error::Timeout), Err(Error::Timeout), good()])
        .with_clock(move || UNIX_EPOCH + Duration::from_secs(clock.load(Ordering::SeqCst)));
    assert_eq!(evaluate(&judge, &request()).await, (Some(Reason::Timeout), 2));
    assert_eq!(evaluate(&judge, &request()).await, (Some(Reason::Timeout), 1));
    assert_eq!(evaluate(&judge, &request()).await, (Some(Reason::CoolingDown), 0));
    assert_eq!(judge.status().cooling_until, Some(UNIX_EPOCH + Duration::from_secs(30)));
    seconds.store(30, Ordering::SeqCst);
    assert_eq!(judge.status().mode, Mode::Degraded);
    assert_eq!(evaluate(&judge, &request()).await, (None, 1));
    assert_eq!(judge.status().mode, Mode::Ready);
}

#[tokio::test]
async fn only_changed_settings_end_a_cool_down() {
    let limited = Error::RateLimited { message: String::new(), retry_after: None };
    let judge = judge([Err(limited), good()]).with_clock(|| UNIX_EPOCH);
    assert_eq!(evaluate(&judge, &request()).await, (Some(Reason::RateLimited), 1));
    judge.configure(Settings::typesafe());
    assert_eq!(evaluate(&judge, &request()).await, (Some(Reason::CoolingDown), 0));
    judge.configure(Settings::openrouter());
    assert_eq!(evaluate(&judge, &request()).await, (None, 1));
}

#[tokio::test]
async fn any_providers_answer_is_checked() {
    let other = Request::new("state").ask("other", agentcore_jev::Question::noul("?"));
    assert_eq!(evaluate(&judge([good()]), &other).await, (Some(Reason::Unusable), 1));
}

#[tokio::test]
async fn cancelling_does_not_count_against_the_service() {
    let fake = Fake::start([Reply::silence()]).await.unwrap();
    let judge = Judge::new(fake.settings(), Arc::new(Client::new()), |_| Some(KEY.into()));
    let (cancel, request) = (CancellationToken::new(), request());
    let (decision, ()) =
        tokio::join!(biased; judge.evaluate(&request, &cancel), async { cancel.cancel() });
    assert_eq!((decision.outcome.unwrap_err().reason, decision.requests), (Reason::Cancelled, 1));
    assert_eq!(judge.status().mode, Mode::Ready);
}
