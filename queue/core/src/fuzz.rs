//! Seeded damage to well-formed input, for the tests of decoders.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

pub const JOB: &str = r#"{"task":"a.b","id":"i","payload":{"a":[1.5,"\u00e9"]},"queue":"q","group":"g","delay":"1h 30m",
    "priority":-3,"unique":"u","unique_for":"2d","max_attempts":5,"timeout":"250ms","headers":{"k":"v"}}"#;

pub fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 5000, ..Default::default() }
}

/// At each place, how many bytes go and which come.
#[derive(Debug)]
pub struct Damage(Vec<(Index, usize, Vec<u8>)>);

pub fn damage() -> impl Strategy<Value = Damage> {
    const TELLING: &[&[u8]] =
        &[b"", b"0", b"99999999999999999999", b"\"", b"null", b"[", b"\\ud800", b"y", &[253, 255, 255, 255, 255]];
    let bytes = prop_oneof![select(TELLING).prop_map(Vec::from), prop::collection::vec(any::<u8>(), 1..4)];
    prop::collection::vec((any::<Index>(), 0..3usize, bytes), 1..3).prop_map(Damage)
}

impl Damage {
    pub fn of(&self, whole: &[u8]) -> Vec<u8> {
        let mut bytes = whole.to_vec();
        for (place, gone, new) in &self.0 {
            let start = place.index(bytes.len());
            bytes.splice(start..bytes.len().min(start + gone), new.iter().copied());
        }
        bytes
    }
}
