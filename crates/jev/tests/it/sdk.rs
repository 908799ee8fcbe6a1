use agentcore_jev::Client;
use agentcore_jev::testing::{Fake, Reply};
use serde_json::json;

use crate::{KEY, answer, request};

#[tokio::test]
async fn our_requests_equal_the_official_sdks_byte_for_byte() {
    let replies = || [Reply::new(200, answer()), Reply::new(200, json!({"models": []}))];
    let (ours, theirs) =
        (Fake::start(replies()).await.unwrap(), Fake::start(replies()).await.unwrap());

    let (client, endpoint) = (Client::new(), ours.settings().endpoint(KEY).unwrap());
    client.ask(&endpoint, &request()).await.unwrap();
    client.models(&endpoint).await.unwrap();

    let mut sdk = tokio::process::Command::from(harness::tools::peer("jev-sdk.ts"));
    let output = sdk.env_clear().args([&theirs.settings().url, KEY]).output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    let [ours, theirs] = [ours, theirs].map(|fake| {
        let mut requests = fake.requests();
        let contract = ["accept", "authorization", "content-encoding", "content-type"];
        for request in &mut requests {
            request.headers.retain(|name, _| contract.contains(&name.as_str()));
        }
        requests
    });
    assert_eq!(ours.len(), 2);
    assert_eq!(ours, theirs);
}
