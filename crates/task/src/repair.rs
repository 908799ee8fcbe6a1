//! Whether a failed check gets a repair turn, and what that turn is asked.

use std::time::Duration;

use agentcore_agent::{Error, Lifetime, Request, Runner, TapeMode, UsedUp};
use agentcore_types::{Check, Report};

/// The turn that follows `report`, under what is left of the limits of `original`. The error says why there is none.
pub(crate) fn request(
    original: &Request,
    report: &Report,
    time_used: Duration,
    check: &Check,
) -> Result<Request, UsedUp> {
    let mut request = original.remainder(report, time_used)?;
    use_own_tape(&mut request);
    request.lifetime = Lifetime::OnePrompt;
    request.resume = report.resumable.then(|| report.id.clone());
    request.prompt = match report.resumable && request.fallbacks.is_empty() {
        true => prompt(check),
        // It may reach an agent that has not seen the conversation.
        false => format!("The task was:\n\n{}\n\n{}", original.prompt, prompt(check)),
    };
    Ok(request)
}

/// Refuses now a repair turn whose recording could not be made.
pub(crate) async fn check_tape(original: &Request, runner: &Runner) -> Result<(), Error> {
    if matches!(original.tape, Some((TapeMode::Record, _))) {
        let mut request = original.again();
        use_own_tape(&mut request);
        runner.check(request).await?;
    }
    Ok(())
}

fn use_own_tape(request: &mut Request) {
    if let Some((_, tape)) = &mut request.tape {
        tape.as_mut_os_string().push(".repair");
    }
}

fn prompt(Check { command, failure, output }: &Check) -> String {
    let quote = |text: &str| text.lines().map(|line| format!("    {line}\n")).collect::<String>();
    format!(
        "The work is not done yet. This command checks it:\n\n{}\nIt {}, and its output ends with:\n\n{}\n\
         Find the cause and fix it. Do not weaken, skip or delete the check. It will be run once more, and there is no \
         further try.",
        quote(command),
        failure.as_deref().unwrap_or("failed"),
        quote(output),
    )
}

#[cfg(test)]
mod tests {
    use agentcore_grants::Grants;
    use agentcore_types::{Ending, Profile, Usd};

    use super::*;

    #[test]
    fn a_repair_gets_what_is_left_and_the_profile_that_answered() {
        let original = Request::new(Profile::new("a"), "/", Grants::new(), "x")
            .fallback(Profile::new("b"))
            .max_cost(Usd::from_cents(10));
        let check = Check { command: "make".into(), failure: None, output: String::new() };
        let mut report = Report::new("second", "b", Ending::Completed, Default::default());
        report.attempts = vec![(&report).into(), (&report).into()];
        (report.cost_usd, report.resumable) = (Some(Usd::from_cents(4)), true);

        let repair = request(&original, &report, Duration::ZERO, &check).unwrap();
        assert_eq!(
            (repair.profile.agent.as_str(), repair.max_cost, repair.resume.as_deref()),
            ("b", Some(Usd::from_cents(6)), Some("second"))
        );
        for spent in [Some(Usd::from_cents(10)), None] {
            report.cost_usd = spent;
            assert!(request(&original, &report, Duration::ZERO, &check).is_err());
        }
    }
}
