//! Stand-ins for the service. Each gives its results in order and then repeats the last.

mod fake;

use std::sync::{Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;

pub use fake::{Fake, Received, Reply};

use crate::{Answer, Endpoint, Error, Provider, Request, Response, Usage};

/// A response with these answers, from the model `jev-scripted`.
pub fn response(answers: impl IntoIterator<Item = (impl Into<String>, Answer)>) -> Response {
    Response {
        model: "jev-scripted".into(),
        usage: Usage::default(),
        answers: answers.into_iter().map(|(id, answer)| (id.into(), answer)).collect(),
        request_id: None,
    }
}

/// A [`Provider`] that needs no socket.
#[derive(Debug)]
pub struct Scripted(Script<Request, Result<Response, Error>>);

impl Scripted {
    /// # Panics
    /// If there are no results.
    pub fn new(results: impl IntoIterator<Item = Result<Response, Error>>) -> Self {
        Self(Script::new(results))
    }

    /// What it has been asked so far.
    pub fn requests(&self) -> Vec<Request> {
        self.0.seen().clone()
    }
}

#[async_trait]
impl Provider for Scripted {
    async fn ask(&self, _: &Endpoint, request: &Request) -> Result<Response, Error> {
        self.0.next(request.clone())
    }
}

#[derive(Debug)]
struct Script<In, Out> {
    results: Vec<Out>,
    seen: Mutex<Vec<In>>,
}

impl<In, Out: Clone> Script<In, Out> {
    fn new(results: impl IntoIterator<Item = Out>) -> Self {
        let results: Vec<_> = results.into_iter().collect();
        assert!(!results.is_empty(), "a script needs at least one result");
        Self { results, seen: Mutex::default() }
    }

    fn next(&self, input: In) -> Out {
        let mut seen = self.seen();
        seen.push(input);
        self.results[seen.len().min(self.results.len()) - 1].clone()
    }

    fn seen(&self) -> MutexGuard<'_, Vec<In>> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
