//! The one ending of a prompt, from what the agent said and what the gateway saw.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use agentcore_gateway::{Snapshot, Stop, ending_of};
use agentcore_types::{Ending, Usd};

/// What the wire shows, whatever the agent says.
#[derive(Debug, Default)]
pub(crate) struct Wire {
    /// The ending that a failed last request, or a reached limit, calls for.
    failure: Option<Ending>,
    cap_reached: bool,
}

impl Wire {
    pub(crate) fn new(traffic: &Snapshot, cost: Option<Usd>, cap: Option<Usd>) -> Self {
        let failure = traffic
            .stop
            .as_ref()
            .map(Stop::ending)
            .or(traffic.last_failure.as_ref().map(ending_of));
        Self { failure, cap_reached: cost.zip(cap).is_some_and(|(cost, cap)| cost >= cap) }
    }
}

/// The ending of a prompt that the agent says ended as `claimed`.
pub(crate) fn of_settlement(claimed: Ending, wire: Wire) -> Ending {
    match (claimed, wire.failure) {
        (claimed @ (Ending::Cancelled | Ending::MaxTurns | Ending::CostCap), _) => claimed,
        // Agents call a failed request a success, or reword it. The provider's own answer is on the wire.
        (_, Some(failure)) => failure,
        (Ending::Completed, None) if wire.cap_reached => Ending::CostCap,
        (claimed, None) => claimed,
    }
}

/// The ending of a prompt that the agent's process did not live to answer.
pub(crate) fn of_exit(status: Option<ExitStatus>, stderr: &str, wire: Wire) -> Ending {
    let how = match status.map(|status| (status.code(), status.signal())) {
        Some((Some(code), _)) => format!("exited with status {code}"),
        Some((_, Some(signal))) => format!("was killed by signal {signal}"),
        _ => "ended".to_owned(),
    };
    let mut message = format!("the agent {how} without a result");
    if !stderr.is_empty() {
        message = format!("{message}: {stderr}");
    }
    match (wire.failure, Ending::from_failure(message)) {
        (Some(failure), _) => failure,
        (None, Ending::Failed { message }) if !status.is_some_and(|status| status.success()) => {
            Ending::Crashed { message }
        }
        (None, ending) => ending,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn busy() -> Ending {
        Ending::NoCapacity { message: "slow down".into(), resets_at: None }
    }

    #[test]
    fn the_wire_overrules_a_claim_of_success_but_not_a_cancellation() {
        let wire = || Wire { failure: Some(busy()), cap_reached: false };
        assert_eq!(of_settlement(Ending::Completed, wire()), busy());
        assert_eq!(of_settlement(Ending::from_failure("oops"), wire()), busy());
        assert_eq!(of_settlement(Ending::Cancelled, wire()), Ending::Cancelled);
        assert_eq!(of_settlement(Ending::Completed, Wire::default()), Ending::Completed);
    }

    #[test]
    fn only_a_known_cost_reaches_the_cap() {
        let cap = Some(Usd::from_cents(5));
        let ending =
            |cost| of_settlement(Ending::Completed, Wire::new(&Snapshot::default(), cost, cap));
        assert_eq!(
            [cap, Some(Usd::from_cents(4)), None].map(ending),
            [Ending::CostCap, Ending::Completed, Ending::Completed]
        );
    }

    #[test]
    fn no_exit_is_a_success() {
        let ending =
            |raw, stderr| of_exit(Some(ExitStatus::from_raw(raw)), stderr, Wire::default());
        assert_eq!(
            ending(0, "").to_string(),
            "failed: the agent exited with status 0 without a result"
        );
        assert_eq!(
            ending(9, "").to_string(),
            "crashed: the agent was killed by signal 9 without a result"
        );
        assert_eq!(ending(256, "Usage limit reached").name(), "no_capacity");
    }
}
