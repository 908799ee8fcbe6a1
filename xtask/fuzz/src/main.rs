//! A fuzz target for each of our parsers, in one program. See `docs/development.md`.
//!
//! `cargo xtask fuzz` builds it with libFuzzer, and names the target in `FUZZ_TARGET`. Any other build runs each
//! target on its inputs in `fixtures/fuzz`.

#![allow(unexpected_cfgs, reason = "`cargo xtask fuzz` sets `fuzzing`")]
#![cfg_attr(fuzzing, no_main)]

mod mutate;
mod support;
mod targets;

#[cfg(fuzzing)]
mod engine {
    use std::sync::LazyLock;

    use super::{mutate, targets};

    static TARGET: LazyLock<targets::Target> = LazyLock::new(|| {
        let name = std::env::var("FUZZ_TARGET").unwrap_or_default();
        targets::all().remove(&name).expect("FUZZ_TARGET names a target")
    });

    libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));

    libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
        let mut random = fastrand::Rng::with_seed(seed.into());
        let mutant = random.bool().then(|| mutate::by_tokens(&data[..size], &mut random));
        match mutant.filter(|mutant| mutant.len() <= max_size) {
            Some(mutant) => {
                data[..mutant.len()].copy_from_slice(&mutant);
                mutant.len()
            }
            None => libfuzzer_sys::fuzzer_mutate(data, size, max_size),
        }
    });
}

#[cfg(not(fuzzing))]
#[cfg_attr(test, test)]
fn main() {
    use std::panic::{AssertUnwindSafe, catch_unwind};

    const MUTANTS_OF_EACH_INPUT: usize = 3;

    let entries = |dir| {
        let entries = std::fs::read_dir(dir).expect("it is a directory");
        entries.map(|entry| entry.expect("it can be listed").path())
    };
    let (mut targets, mut failed) = (targets::all(), Vec::new());
    for dir in entries(harness::fixture("fuzz")) {
        let name = dir.file_name().unwrap_or_default().to_string_lossy();
        let target = targets.remove(&*name).expect("each directory is a target's");
        for file in entries(dir.clone()) {
            let input = std::fs::read(&file).expect("it is a file");
            let mut random = fastrand::Rng::with_seed(0);
            let mutants =
                (0..MUTANTS_OF_EACH_INPUT).map(|_| mutate::by_tokens(&input, &mut random));
            let run = || mutants.chain([input.clone()]).for_each(|input| target(&input));
            failed.extend(catch_unwind(AssertUnwindSafe(run)).err().map(|_| file));
        }
    }
    assert!(failed.is_empty(), "{failed:#?}");
    assert!(targets.is_empty(), "these have no seed: {:?}", targets.keys());
}
