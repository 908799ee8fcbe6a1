//! Mutations that keep JSON and lines whole. Those of bytes seldom get past a JSON parser.

use std::ops::Range;

use fastrand::Rng;

const VALUES: [&str; 16] = [
    "null",
    "true",
    "0",
    "1",
    "-1",
    "0.5",
    "4294967295",
    "18446744073709551615",
    "1e308",
    "[]",
    "[[]]",
    "{}",
    "[{}]",
    r#""""#,
    r#""\ud83e""#,
    r#""é\u0000\u001b[2J\r\n🦀""#,
];

/// Replaces one value, or copies or removes one line or element.
pub(crate) fn by_tokens(input: &[u8], random: &mut Rng) -> Vec<u8> {
    let (is_by_line, kind) = (random.u8(..4) == 0, random.u8(..5));
    let pieces = if is_by_line { lines(input) } else { values(input) };
    let (Some(place), Some(other)) = (random.choice(&pieces), random.choice(&pieces)) else {
        return input.to_vec();
    };
    let (own, other) = (&input[place.clone()], &input[other.clone()]);
    let new = match (is_by_line, kind) {
        (true, 0 | 1) => Vec::new(),
        (true, _) => [other, own].concat(),
        (false, 0 | 1) => VALUES[random.usize(..VALUES.len())].into(),
        (false, 2) => [own, b",", other].concat(),
        (false, _) => other.to_vec(),
    };
    [&input[..place.start], &new, &input[place.end..]].concat()
}

fn lines(input: &[u8]) -> Vec<Range<usize>> {
    let lengths = input.split_inclusive(|byte| *byte == b'\n').map(<[u8]>::len);
    lengths.scan(0, |at, length| Some(std::mem::replace(at, *at + length)..*at)).collect()
}

/// Where the strings, numbers, words, arrays and objects are.
fn values(input: &[u8]) -> Vec<Range<usize>> {
    let (mut found, mut open, mut at) = (Vec::new(), Vec::new(), 0);
    while let Some(first) = input.get(at) {
        let start = at;
        at += 1;
        match first {
            b'{' | b'[' => open.push(start),
            b'}' | b']' => found.extend(open.pop().map(|start| start..at)),
            b'"' => {
                while let Some(byte) = input.get(at).filter(|byte| !b"\"\n".contains(byte)) {
                    at += if *byte == b'\\' { 2 } else { 1 };
                }
                at = input.len().min(at + 1);
                found.push(start..at);
            }
            first if first.is_ascii_alphanumeric() => {
                at += input[at..].iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
                found.push(start..at);
            }
            _ => {}
        }
    }
    found
}
