use std::net::{IpAddr, Ipv4Addr};

use agentcore_grants::{HostRule, Network, is_public};
use proptest::prelude::*;

fn network(rules: &str) -> Network {
    Network::new(rules.split_whitespace().map(|rule| rule.parse().unwrap()))
}

#[test]
fn hosts_match_whole_labels_and_ports() {
    let network = network("Example.com *.cdn.test:443 10.0.0.0/8:5432 [fd00::1]:80");
    for (host, port, allowed) in [
        ("EXAMPLE.com.", 22, true),
        ("www.example.com", 443, false),
        ("example.com.evil.test", 443, false),
        ("a.b.cdn.test", 443, true),
        ("a.cdn.test", 80, false),
        ("cdn.test", 443, false),
        ("evilcdn.test", 443, false),
        ("evil.test/.cdn.test", 443, false),
        ("evil.test\0.cdn.test", 443, false),
        ("10.1.2.3", 5432, true),
        ("[::ffff:10.1.2.3]", 5432, true),
        ("10.1.2.3", 22, false),
        ("[fd00::1]", 80, true),
        ("8.8.8.8", 443, false),
    ] {
        assert_eq!(network.allows_host(host, port), allowed, "{host}:{port}");
    }
}

#[test]
fn special_addresses_need_their_own_grant() {
    let special = "0.0.0.0 10.0.0.1 100.64.0.1 127.0.0.2 169.254.1.1 172.31.0.1 192.168.0.1 224.0.0.1 255.255.255.255 \
                   :: ::1 ::ffff:127.0.0.1 ::7f00:1 64:ff9b::a00:1 2002:7f00:1:: 2001::1 fc00::1 fe80::1 ff02::1";
    for text in special.split_whitespace() {
        let address: IpAddr = text.parse().unwrap();
        assert!(
            !network("*").allows_address(address, 80) && !network("*").allows_host(text, 80),
            "{text}"
        );
        assert!(network(text).allows_address(address, 80), "{text}");
    }
    for text in ["8.8.8.8", "172.32.0.1", "100.128.0.1", "2606:4700::1", "64:ff9b::808:808"] {
        assert!(is_public(text.parse().unwrap()), "{text}");
    }
    for disguised in ["127.1", "2130706433", "0x7f000001", "0177.0.0.1"] {
        assert!(!network("*").allows_host(disguised, 80), "{disguised}");
    }
}

#[test]
fn malformed_rules_are_refused() {
    for text in [
        "",
        "https://a.test",
        "a.test:0",
        "a.test:65536",
        "a.test/x",
        "*a.test",
        "a.*.test",
        "10.0.0.0/33",
        "é.test",
    ] {
        assert!(text.parse::<HostRule>().is_err(), "{text}");
    }
}

proptest! {
    #![proptest_config(harness::proptest_config())]

    #[test]
    fn a_rule_reads_back_as_it_is_shown(
        text in "(\\*\\.)?[a-cA]{1,3}(\\.[a-c1]{1,3}){0,2}(:[0-9]{1,5})?|\\[?[0f:]{2,8}(/[0-9]{1,2})?\\]?(:80)?|10\\.[0-9]\\.0\\.1(/[0-9]{1,2})?|\\PC{0,8}",
    ) {
        if let Ok(rule) = text.parse::<HostRule>() {
            prop_assert_eq!(rule.to_string().parse(), Ok(rule));
        }
    }

    #[test]
    fn no_spelling_makes_a_private_address_public(first in prop::sample::select(&[10u8, 127, 169, 172, 192]), rest: [u8; 3]) {
        let address = Ipv4Addr::new(first, rest[0], rest[1], rest[2]);
        if address.is_private() || address.is_loopback() || address.is_link_local() {
            let spellings = ["", "::", "::ffff:", "64:ff9b::"].map(|prefix| format!("{prefix}{address}"));
            prop_assert!(spellings.iter().all(|text| !is_public(text.parse().unwrap())));
        }
    }
}
