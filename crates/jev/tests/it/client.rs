use std::time::Duration;

use agentcore_jev::testing::{Fake, Reply};
use agentcore_jev::{Client, Error, MAX_RESPONSE_BYTES, Question, Request, Response, Settings};
use serde_json::json;

use crate::{KEY, answer, request};

async fn ask(reply: Reply) -> Result<Response, Error> {
    let fake = Fake::start([reply]).await.unwrap();
    let mut settings = fake.settings();
    settings.timeout = Duration::from_secs(60);
    let result = Client::new().ask(&settings.endpoint(KEY).unwrap(), &request()).await;
    assert_eq!(fake.requests().len(), 1, "no retry and no redirect");
    assert!(!format!("{:?}{result:?}", fake.requests()).contains(KEY));
    result
}

#[tokio::test]
async fn answers_are_typed_and_survive_storage() {
    let response =
        ask(Reply::new(200, answer()).header("x-typesafe-request-id", "r1")).await.unwrap();
    assert_eq!(response.noul("bare"), Some(0.0));
    assert_eq!(response.choice("owner"), Some("infra"));
    assert_eq!(response.score("harm"), Some(1.3));
    assert_eq!(response.request_id.as_deref(), Some("r1"));
    assert_eq!((response.usage.input_tokens, response.usage.output_tokens), (Some(120), None));
    assert_eq!(serde_json::from_value::<Response>(json!(response)).unwrap(), response);
}

#[tokio::test]
async fn an_answer_that_does_not_fit_the_questions_is_malformed() {
    for (place, value) in [
        ("/model", json!("")),
        ("/usage/input_tokens", json!(-1)),
        ("/usage/input_tokens", json!(KEY)),
        ("/usage/cost", json!(-0.5)),
        ("/answers", json!({})),
        ("/answers/flaky/noul", json!(1.2)),
        ("/answers/owner", json!({"type": "noul", "noul": 0.5})),
        ("/answers/owner/choice", json!("author")),
        ("/answers/owner/choice", json!("nobody")),
        ("/answers/owner/probabilities", json!({"infra": 1.0})),
        ("/answers/harm/probabilities/0", json!(0.2)),
        ("/answers/harm/score", json!(2.1)),
    ] {
        let mut body = answer();
        *body.pointer_mut(place).unwrap() = value;
        assert!(matches!(ask(Reply::new(200, body)).await, Err(Error::Malformed(_))), "{place}");
    }
    let mut extra = answer();
    extra["answers"]["more"] = json!({"type": "noul", "noul": 0.5});
    let oversized = format!("{}{}", answer(), " ".repeat(MAX_RESPONSE_BYTES));
    for body in [extra.to_string(), oversized, "<html>".into()] {
        assert!(matches!(ask(Reply::new(200, body)).await, Err(Error::Malformed(_))));
    }
}

#[tokio::test]
async fn statuses_become_errors_without_the_key() {
    let limited = |message: &str, millis: Option<u64>| Error::RateLimited {
        message: message.into(),
        retry_after: millis.map(Duration::from_millis),
    };
    let detail = json!({"detail": [{"loc": ["body", "questions", 0], "msg": "bad"}]});
    let busy = || Reply::new(429, "");
    for (reply, expected) in [
        (
            Reply::new(401, json!({"error": {"message": format!("no {KEY}")}})),
            Error::Unauthorized("401 no [key]".into()),
        ),
        (Reply::new(422, detail), Error::Rejected("422 questions.0: bad".into())),
        (Reply::new(307, "").header("location", "/other"), Error::Rejected("307".into())),
        (Reply::new(408, ""), Error::Timeout),
        (Reply::new(503, "down\x1b"), Error::Unavailable("503 down".into())),
        (Reply::new(529, "").header("retry-after", "1.5"), limited("529", Some(1500))),
        (
            busy().header("retry-after", "9").header("retry-after-ms", "500"),
            limited("429", Some(500)),
        ),
        (busy().header("retry-after", "Sun, 06 Nov 1994 08:49:37 GMT"), limited("429", Some(0))),
        (busy().header("retry-after", "-3"), limited("429", None)),
    ] {
        assert_eq!(ask(reply).await, Err(expected));
    }
}

#[tokio::test]
async fn silence_is_a_timeout() {
    let fake = Fake::start([Reply::silence()]).await.unwrap();
    let mut settings = fake.settings();
    settings.timeout = Duration::from_millis(20);
    let result = Client::new().ask(&settings.endpoint(KEY).unwrap(), &request()).await;
    assert_eq!(result, Err(Error::Timeout));
}

#[tokio::test]
async fn an_invalid_request_is_not_sent() {
    let fake = Fake::start([Reply::new(200, answer())]).await.unwrap();
    let endpoint = fake.settings().endpoint(KEY).unwrap();
    let one = |question| Request::new("state").ask("q", question);
    for request in [
        Request::new(" ").ask("q", Question::noul("?")),
        Request::new("state"),
        one(Question::noul("?")).ask("q", Question::noul("?")),
        one(Question::noul("")),
        one(Question::choice("?", [("a", "")])),
        one(Question::choice("?", [("a", ""), ("a", "")])),
        one(Question::score("?", ["level"; 11])),
    ] {
        let result = Client::new().ask(&endpoint, &request).await;
        assert!(matches!(result, Err(Error::InvalidRequest(_))), "{request:?}");
    }
    assert_eq!(fake.requests(), []);
}

#[tokio::test]
async fn models_are_listed_under_the_urls_path() {
    let list =
        json!({"models": [{"name": "jev-latest", "description": "d", "release_date": "2026"}]});
    let fake = Fake::start([Reply::new(200, list)]).await.unwrap();
    let mut settings = fake.settings();
    settings.url.push_str("/api//");
    let models = Client::new().models(&settings.endpoint(KEY).unwrap()).await.unwrap();
    assert_eq!(models[0].name, "jev-latest");
    assert_eq!(fake.requests()[0].path, "/api/v1/models");
}

#[test]
fn bad_settings_are_refused_without_being_repeated() {
    for bad in [
        json!({"url": format!("https://user:{KEY}@example.test")}),
        json!({"url": "https://example.test/?a=b"}),
        json!({"url": "ftp://example.test"}),
        json!({"model": "two words"}),
        json!({"key_variable": KEY}),
        json!({"timeout": "2m"}),
    ] {
        let error = serde_json::from_value::<Settings>(bad).unwrap().validate().unwrap_err();
        assert!(!error.to_string().contains(KEY));
    }
    Settings::openrouter().validate().unwrap();
}
