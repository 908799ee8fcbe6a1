//! Sums over the ledger.

use std::collections::BTreeMap;
use std::iter::Sum;
use std::ops::AddAssign;

use agentcore_types::{Usage, Usd};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;

use crate::{Entry, Ledger, LedgerError};

/// What some sessions cost together.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Spend {
    /// The sum of the known costs. It is only a lower bound if any is [`unknown`](Self::unknown).
    pub cost_usd: Usd,
    /// How many sessions there were.
    pub sessions: u64,
    /// How many of them have no known cost.
    pub unknown: u64,
    /// Their tokens.
    pub usage: Usage,
}

impl Spend {
    /// Whether the known cost is above `budget`. Exactly at it is not.
    pub fn is_over(&self, budget: Usd) -> bool {
        self.cost_usd > budget
    }
}

impl From<&Entry> for Spend {
    fn from(entry: &Entry) -> Self {
        Self {
            cost_usd: entry.cost_usd.unwrap_or_default(),
            sessions: 1,
            unknown: entry.cost_usd.is_none().into(),
            usage: entry.usage,
        }
    }
}

impl AddAssign for Spend {
    fn add_assign(&mut self, other: Self) {
        self.cost_usd += other.cost_usd;
        self.sessions += other.sessions;
        self.unknown += other.unknown;
        self.usage += other.usage;
    }
}

impl Sum for Spend {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        let mut sum = Self::default();
        parts.for_each(|part| sum += part);
        sum
    }
}

/// What to sum by. Sessions that lack the value are summed under the empty string.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum GroupBy {
    /// The day in this time zone on which the session ended, as `2027-01-31`.
    Day(TimeZone),
    /// The backend.
    Agent,
    /// The model.
    Model,
    /// The name of the profile.
    Role,
    /// The key of the work.
    Work,
}

impl GroupBy {
    fn key(&self, entry: Entry) -> String {
        match self {
            Self::Day(zone) => zone.to_datetime(entry.time).date().to_string(),
            Self::Agent => entry.agent,
            Self::Model => entry.model.unwrap_or_default(),
            Self::Role => entry.role,
            Self::Work => entry.work.key,
        }
    }
}

impl Ledger {
    /// The spend of sessions that ended at or after `since`, for one work key or for all.
    pub fn spend(&self, since: Timestamp, work_key: Option<&str>) -> Result<Spend, LedgerError> {
        self.fold(since, Spend::default(), |spend, entry| {
            if work_key.is_none_or(|key| key == entry.work.key) {
                *spend += Spend::from(&entry);
            }
        })
    }

    /// The spend of sessions that ended at or after `since`, for each value of `group`.
    pub fn spend_by(
        &self,
        since: Timestamp,
        group: &GroupBy,
    ) -> Result<BTreeMap<String, Spend>, LedgerError> {
        self.fold(since, BTreeMap::<String, Spend>::new(), |groups, entry| {
            let spend = Spend::from(&entry);
            *groups.entry(group.key(entry)).or_default() += spend;
        })
    }
}
