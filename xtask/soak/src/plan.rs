//! What is to befall each session, decided from the seed.

use std::time::Duration;

use fastrand::Rng;

/// The disk fills once in this many turnovers of the running sessions.
const TURNOVERS_PER_FULL_DISK: usize = 5;

/// What the agent and its model do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Conduct {
    Answers,
    /// Answers, and leaves processes that try to survive.
    LeavesDaemons,
    /// Answers, and ignores the request to leave.
    Stays,
    /// The model's stream is cut, and the agent asks again.
    Retries,
    /// The model's stream is cut, and the agent claims success.
    Lies,
    /// The agent's own stream ends in the middle of its result.
    BreaksOff,
    Dies,
    /// Waits for ever for the rest of a reply.
    WaitsForModel,
    Hangs,
}

/// What is done to the session from outside.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Blow {
    None,
    Cancel,
    DropHandle,
    /// The caller stops waiting for the start, or drops the handle if it comes first.
    AbandonStart,
    /// As `agentcore kill` does.
    Stop,
    Sigkill,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Plan {
    pub(crate) number: usize,
    pub(crate) conduct: Conduct,
    pub(crate) blow: Blow,
    /// The blow falls this long after the start,
    pub(crate) delay: Duration,
    /// or after the agent's first event.
    pub(crate) waits_for_event: bool,
    /// A warm session has its ending among its events too.
    pub(crate) is_warm: bool,
    /// The disk is full for everyone from this session's start to its end.
    pub(crate) fills_disk: bool,
}

impl Conduct {
    pub(crate) fn can_complete(self) -> bool {
        matches!(self, Self::Answers | Self::LeavesDaemons | Self::Stays | Self::Retries)
    }

    fn ends_by_itself(self) -> bool {
        !matches!(self, Self::WaitsForModel | Self::Hangs)
    }
}

impl Plan {
    pub(crate) fn deal(count: usize, at_once: usize, random: &mut Rng) -> Vec<Self> {
        use Conduct::*;
        let conducts = [
            Answers,
            Answers,
            Answers,
            LeavesDaemons,
            Stays,
            Retries,
            Lies,
            BreaksOff,
            Dies,
            WaitsForModel,
            Hangs,
        ];
        let blows = [Blow::Cancel, Blow::DropHandle, Blow::AbandonStart, Blow::Stop, Blow::Sigkill];
        let period = at_once * TURNOVERS_PER_FULL_DISK;
        let first_full = random.usize(at_once..2 * at_once);
        let plan = |number| {
            let fills_disk = number % period == first_full;
            // An agent that stays keeps the disk full for some seconds.
            let conduct = if fills_disk { Stays } else { conducts[random.usize(..conducts.len())] };
            let is_spared = fills_disk || conduct.ends_by_itself() && random.bool();
            // Microseconds to a second, so that blows meet every stage on a quick host and a slow one.
            let magnitude = random.u32(4..=20);
            Self {
                number,
                conduct,
                blow: if is_spared { Blow::None } else { blows[random.usize(..blows.len())] },
                delay: Duration::from_micros(random.u64(..1 << magnitude)),
                waits_for_event: random.bool(),
                is_warm: random.bool(),
                fills_disk,
            }
        };
        (0..count).map(plan).collect()
    }

    /// The fake agent goes by the first word, and answers with the whole.
    pub(crate) fn prompt(&self) -> String {
        format!("{:?} {}", self.conduct, self.number)
    }
}
