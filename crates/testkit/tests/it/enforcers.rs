//! The real enforcer and the fake, held to the same rules.

use std::fs;
use std::os::unix::fs::symlink;

use agentcore_agent::{Enforce, Error, Request};
use agentcore_grants::{Grants, RefusalKind};
use agentcore_testkit::{FakeAgent, FakeEnforcer, Rig};
use agentcore_types::{Ending, Placement, Profile, Report};

use crate::isolated;

fn refusal<T: std::fmt::Debug>(outcome: Result<T, Error>) -> (RefusalKind, String) {
    match outcome {
        Err(Error::Refused(refusal)) => (refusal.kind(), refusal.to_string()),
        other => panic!("{other:?}"),
    }
}

async fn serves_turns_until_released(enforcer: &dyn Enforce, rig: &Rig) {
    let (policy, file) = (enforcer.policy(), rig.project().join("file"));
    assert!(policy.writes(&file) && policy.runs("/bin/sh") && policy.allows_tool("shell"));
    assert!(
        !policy.reads(rig.root().join("home"))
            && !policy.runs("/usr/bin/git")
            && !policy.allows_tool("web")
    );

    let bare = || Request::new(Profile::default(), rig.project(), Grants::new(), "Go.");
    for request in [enforcer.request("Go."), bare()] {
        let Report { ending, text, agent, .. } = enforcer.run(request).await.unwrap();
        assert_eq!((ending, &*text, &*agent), (Ending::Completed, "Done.", "claude"));
    }
    type Change = fn(&mut Request);
    let changes: [(&str, Change); 4] = [
        ("grants", |request| request.grants = Grants::new().unconfined()),
        ("placement", |request| request.profile.placement = Placement::None),
        ("agent", |request| request.fallbacks.push(Profile::new("codex"))),
        ("box", |request| request.profile.image = Some("other".into())),
    ];
    for (what, change) in changes {
        let mut request = bare();
        change(&mut request);
        let (kind, cause) = refusal(enforcer.run(request).await);
        assert!(kind == RefusalKind::NotGranted && cause.ends_with(what), "{cause}");
    }
    enforcer.release();
    enforcer.release();
    assert_eq!(refusal(enforcer.run(bare()).await).0, RefusalKind::Released);
}

#[test]
fn both_serve_turns_until_released() {
    isolated(async {
        let rig = Rig::with_fake(FakeAgent::new().answers("Done."));
        let Request { profile, grants, .. } = rig.request("Go.");
        let real =
            rig.runner().enforcer(profile.clone(), rig.project(), grants.clone()).await.unwrap();
        serves_turns_until_released(&real, &rig).await;

        let fake = FakeEnforcer::new(profile, rig.project(), grants.clone()).unwrap();
        let fake = fake.ends(Ending::Completed, "Done.").ends(Ending::Completed, "Done.");
        serves_turns_until_released(&fake, &rig).await;
        assert_eq!(
            fake.take_requests().into_iter().map(|r| r.grants).collect::<Vec<_>>(),
            [grants.clone(), grants]
        );
    });
}

#[test]
fn drift_is_refused_and_so_is_a_placement_that_holds_nothing() {
    isolated(async {
        let rig = Rig::with_fake(FakeAgent::new().answers("Done."));
        let link = rig.root().join("shelf");
        let point = |to: &str| {
            rig.write(format!("../{to}/file"), "");
            let _ = fs::remove_file(&link);
            symlink(to, &link).unwrap();
        };
        point("first");
        let (runner, mut profile) = (rig.runner(), Profile::new("claude"));
        let enforcer = runner
            .enforcer(profile.clone(), rig.project(), rig.grants().read(&link))
            .await
            .unwrap();

        point("second");
        let (kind, cause) = refusal(enforcer.run(enforcer.request("Go.")).await);
        assert!(
            kind == RefusalKind::PolicyChanged
                && cause.contains("first")
                && cause.contains("second"),
            "{cause}"
        );
        point("first");
        assert_eq!(enforcer.run(enforcer.request("Go.")).await.unwrap().ending, Ending::Completed);
        rig.write("../bin/jj", "");
        assert!(refusal(enforcer.run(enforcer.request("Go.")).await).1.contains("bin/jj"));

        profile.placement = Placement::None;
        let unconfined = runner.enforcer(profile, rig.project(), Grants::new().unconfined()).await;
        assert_eq!(refusal(unconfined).0, RefusalKind::Unsupported);
    });
}
