//! Tokens, money and the prices that turn one into the other.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::ParseError;

const NANOS_PER_DOLLAR: f64 = 1e9;
const TOKENS_PER_PRICE_UNIT: u128 = 1_000_000;

/// Token counts in four disjoint counters, whichever way the provider reports them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// Input that was neither read from nor written to the prompt cache.
    pub input: u64,
    /// Output, reasoning included.
    pub output: u64,
    /// Input read from the prompt cache.
    pub cache_read: u64,
    /// Input written to the prompt cache.
    pub cache_write: u64,
}

impl Usage {
    /// All input, cached or not.
    pub fn total_input(&self) -> u64 {
        self.input.saturating_add(self.cache_read).saturating_add(self.cache_write)
    }

    /// All tokens.
    pub fn total(&self) -> u64 {
        self.total_input().saturating_add(self.output)
    }

    /// The growth of a running total since `earlier`.
    pub fn since(self, earlier: Self) -> Self {
        self.combine(earlier, u64::saturating_sub)
    }

    fn combine(self, other: Self, op: fn(u64, u64) -> u64) -> Self {
        Self {
            input: op(self.input, other.input),
            output: op(self.output, other.output),
            cache_read: op(self.cache_read, other.cache_read),
            cache_write: op(self.cache_write, other.cache_write),
        }
    }
}

impl Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, u64::saturating_add)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(iter: I) -> Self {
        iter.fold(Self::default(), Add::add)
    }
}

/// An amount of US dollars, held in whole billionths so that sums are exact.
///
/// It is a number of dollars in JSON. A cost that is not known is `Option::<Usd>::None`, never zero.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(into = "f64", try_from = "f64")]
pub struct Usd(u64);

impl Usd {
    /// No money.
    pub const ZERO: Self = Self(0);

    /// An amount in billionths of a dollar.
    pub const fn from_nanos(nanos: u64) -> Self {
        Self(nanos)
    }

    /// An amount in cents.
    pub const fn from_cents(cents: u64) -> Self {
        Self(cents.saturating_mul(10_000_000))
    }

    /// An amount in dollars; `None` if it is negative or not finite.
    pub fn from_dollars(dollars: f64) -> Option<Self> {
        (dollars.is_finite() && dollars >= 0.0)
            .then(|| Self((dollars * NANOS_PER_DOLLAR).round() as u64))
    }

    /// The amount in billionths of a dollar.
    pub const fn nanos(self) -> u64 {
        self.0
    }

    /// The amount in dollars.
    pub fn dollars(self) -> f64 {
        self.0 as f64 / NANOS_PER_DOLLAR
    }

    /// What is left after taking `other` away, or zero.
    pub const fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    fn invalid(text: &str) -> ParseError {
        ParseError::new("amount", text, "dollars that are not negative, such as 2.50")
    }
}

impl Add for Usd {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Usd {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Usd {
    fn sum<I: Iterator<Item = Self>>(iter: I) -> Self {
        iter.fold(Self::ZERO, Add::add)
    }
}

impl From<Usd> for f64 {
    fn from(amount: Usd) -> Self {
        amount.dollars()
    }
}

impl TryFrom<f64> for Usd {
    type Error = ParseError;

    fn try_from(dollars: f64) -> Result<Self, ParseError> {
        Self::from_dollars(dollars).ok_or_else(|| Self::invalid(&dollars.to_string()))
    }
}

impl FromStr for Usd {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let number = text.trim().trim_start_matches('$');
        number.parse().ok().and_then(Self::from_dollars).ok_or_else(|| Self::invalid(text))
    }
}

/// Cents from one dollar up, and more digits below, so that a small spend does not read as none.
impl fmt::Display for Usd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = match self.0 {
            0 | 1_000_000_000.. => 2,
            100_000.. => 4,
            _ => 9,
        };
        f.pad(&format!("${:.digits$}", self.dollars()))
    }
}

/// What a million tokens of each kind cost.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    /// Fresh input.
    pub input: Usd,
    /// Output.
    pub output: Usd,
    /// Input read from the prompt cache.
    pub cache_read: Usd,
    /// Input written to the prompt cache.
    pub cache_write: Usd,
}

impl Price {
    /// The cost of `usage`, rounded up to a billionth of a dollar.
    pub fn cost(&self, usage: &Usage) -> Usd {
        let scaled = [
            (self.input, usage.input),
            (self.output, usage.output),
            (self.cache_read, usage.cache_read),
            (self.cache_write, usage.cache_write),
        ]
        .into_iter()
        .map(|(price, tokens)| u128::from(price.0) * u128::from(tokens))
        .fold(0, u128::saturating_add);
        Usd(u64::try_from(scaled.div_ceil(TOKENS_PER_PRICE_UNIT)).unwrap_or(u64::MAX))
    }
}

/// Parses `IN,OUT[,CACHE_READ,CACHE_WRITE]`. Without the last two, cached tokens cost as much as input.
impl FromStr for Price {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        match text.split(',').map(Usd::from_str).collect::<Result<Vec<_>, _>>().as_deref() {
            Ok(&[input, output]) => {
                Ok(Self { input, output, cache_read: input, cache_write: input })
            }
            Ok(&[input, output, cache_read, cache_write]) => {
                Ok(Self { input, output, cache_read, cache_write })
            }
            _ => Err(ParseError::new(
                "price",
                text,
                "IN,OUT[,CACHE_READ,CACHE_WRITE] in dollars per million tokens",
            )),
        }
    }
}
