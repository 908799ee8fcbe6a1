//! Answers, and the checks that make them safe to act on.

use std::collections::BTreeMap;

use agentcore_types::Usd;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Error, Question, Request};

/// The service rounds probabilities. The last term keeps a sum of exactly 1.02 inside.
const TOLERANCE: f64 = 0.02 + 1e-9;

/// The answers to one [`Request`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Response {
    /// The version of the model that answered.
    pub model: String,
    /// What the request used.
    #[serde(default)]
    pub usage: Usage,
    /// One answer for each question id.
    pub answers: BTreeMap<String, Answer>,
    /// The id to quote to the service's support.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request_id: Option<String>,
}

/// Tokens and cost. `None` is unknown.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Usage {
    /// Tokens read.
    pub input_tokens: Option<u64>,
    /// Tokens written.
    pub output_tokens: Option<u64>,
    /// Only gateways report it.
    pub cost: Option<Usd>,
}

/// The answer to one [`Question`]. A confidence says how peaked the probabilities are, not how right.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Answer {
    /// To a yes-or-no question.
    Noul {
        /// The probability of true.
        noul: f64,
    },
    /// To a choice.
    Choice {
        /// The most probable option.
        choice: String,
        /// From 0 to 1.
        confidence: f64,
        /// By option.
        probabilities: BTreeMap<String, f64>,
    },
    /// To a score.
    Score {
        /// The expected level, so it may lie between two.
        score: f64,
        /// From 0 to 1.
        confidence: f64,
        /// By level number.
        probabilities: BTreeMap<String, f64>,
        /// The descriptions, by level number.
        #[serde(default)]
        legend: BTreeMap<String, Value>,
    },
}

impl Response {
    /// The probability of true, if `id` was a yes-or-no question.
    pub fn noul(&self, id: &str) -> Option<f64> {
        match self.answers.get(id)? {
            Answer::Noul { noul } => Some(*noul),
            _ => None,
        }
    }

    /// The option chosen, if `id` was a choice.
    pub fn choice(&self, id: &str) -> Option<&str> {
        match self.answers.get(id)? {
            Answer::Choice { choice, .. } => Some(choice),
            _ => None,
        }
    }

    /// The expected level, if `id` was a score.
    pub fn score(&self, id: &str) -> Option<f64> {
        match self.answers.get(id)? {
            Answer::Score { score, .. } => Some(*score),
            _ => None,
        }
    }

    /// Checks that this answers exactly what `request` asked.
    pub fn validate(&self, request: &Request) -> Result<(), Error> {
        if !(1..=128).contains(&self.model.len()) {
            return Err(Error::Malformed("the model's name must have 1 to 128 bytes".into()));
        }
        for (id, question) in &request.questions {
            let answer = self.answers.get(id).ok_or("is missing");
            answer
                .and_then(|answer| answer.check(question))
                .map_err(|flaw| Error::Malformed(format!("the answer to {id:?} {flaw}")))?;
        }
        if self.answers.len() != request.questions.len() {
            return Err(Error::Malformed("it answers a question that was not asked".into()));
        }
        Ok(())
    }
}

impl Answer {
    fn check(&self, question: &Question) -> Result<(), &'static str> {
        match (self, question) {
            (Self::Noul { noul }, Question::Noul { .. }) => check_probability(*noul),
            (
                Self::Choice { choice, confidence, probabilities },
                Question::Choice { options, .. },
            ) => {
                check_probability(*confidence)?;
                check_distribution(probabilities, options.iter().map(|(name, _)| name))?;
                let chosen = probabilities.get(choice).ok_or("is not an offered option")?;
                let is_top = probabilities.values().all(|other| other - chosen <= TOLERANCE);
                require(is_top, "is not the most probable option")
            }
            (
                Self::Score { score, confidence, probabilities, .. },
                Question::Score { levels, .. },
            ) => {
                check_probability(*confidence)?;
                check_distribution(probabilities, (0..levels.len()).map(|n| n.to_string()))?;
                require((0.0..=levels.len() as f64 - 1.0).contains(score), "is off the scale")
            }
            _ => Err("is of another type than the question"),
        }
    }
}

fn check_distribution(
    probabilities: &BTreeMap<String, f64>,
    mut names: impl ExactSizeIterator<Item = impl AsRef<str>>,
) -> Result<(), &'static str> {
    let covered = names.len() == probabilities.len()
        && names.all(|name| probabilities.contains_key(name.as_ref()));
    require(covered, "does not give one probability for each option")?;
    probabilities.values().try_for_each(|value| check_probability(*value))?;
    let sum: f64 = probabilities.values().sum();
    require((sum - 1.0).abs() <= TOLERANCE, "has probabilities that do not sum to 1")
}

fn check_probability(value: f64) -> Result<(), &'static str> {
    require((0.0..=1.0).contains(&value), "has a probability outside 0 to 1")
}

fn require(holds: bool, flaw: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(flaw) }
}
