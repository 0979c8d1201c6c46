//! Checks that no signal is lost, and that each call has started its children once and given their results.

use std::collections::HashMap;

use super::history::{History, StoredJob};
use super::script::WaitResults;
use super::violation::{Kind, Violations, report};

/// `by_name` has the stored jobs by the names of their scripts.
pub fn check(history: &History, by_name: &HashMap<&str, Vec<&StoredJob>>, violations: &mut Violations) {
    for StoredJob { payload: script, state, result, .. } in &history.stored {
        let waits = result.as_ref().map(|result| &result.waits);
        // The producer has sent every signal, so a job that still waits has lost one.
        let has_each_signal = |WaitResults { received, timed_out: (now, at_first), .. }: &WaitResults| {
            received.iter().copied().eq(0..script.signals) && now == at_first
        };
        if script.signals > 0 && (state == "waiting" || waits.is_some_and(|waits| !has_each_signal(waits))) {
            report(violations, Kind::Signal, &script.name, format!("it is {state}, with {waits:?}"));
        }
        for (index, child) in script.called().enumerate() {
            let copies = by_name.get(&*child.name).map_or(&[][..], Vec::as_slice);
            let gave: Vec<_> = copies.iter().map(|copy| copy.result.as_ref().map(|result| &result.run)).collect();
            let got = waits.and_then(|waits| waits.called.get(index)).map(Option::as_ref);
            if copies.len() > 1 || (waits.is_some() && (got.is_none() || got != gave.first().copied())) {
                report(violations, Kind::Call, &child.name, format!("it gave {gave:?}, and its parent got {got:?}"));
            }
        }
    }
}
