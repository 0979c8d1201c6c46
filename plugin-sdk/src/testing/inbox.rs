//! The signals that a job under test has been sent, and what each of its receives has got.

use std::collections::BTreeMap;
use std::time::SystemTime;

use crate::sys::signals::Reception;

const MAX_SIGNALS: usize = 1000;
const MAX_BYTES: usize = 16 << 20;

#[derive(Clone, Debug, Default)]
pub struct Inbox {
    by_name: BTreeMap<String, Channel>,
    count: usize,
    bytes: usize,
}

/// The signals and the receives of one name.
#[derive(Clone, Debug, Default)]
struct Channel {
    /// When each arrived, and its value.
    signals: Vec<(SystemTime, Vec<u8>)>,
    /// How many of them receives have taken.
    taken: usize,
    receives: Vec<Receive>,
}

#[derive(Clone, Copy, Debug)]
enum Receive {
    Open { deadline: Option<SystemTime> },
    Took { signal: usize },
    TimedOut,
}

impl Inbox {
    /// Gives false, and keeps nothing, if the job has taken all the signals that it may.
    #[must_use]
    pub fn push(&mut self, name: &str, value: Vec<u8>, at: SystemTime) -> bool {
        if self.count == MAX_SIGNALS || self.bytes + value.len() > MAX_BYTES {
            return false;
        }
        (self.count, self.bytes) = (self.count + 1, self.bytes + value.len());
        self.by_name.entry(name.into()).or_default().signals.push((at, value));
        true
    }

    /// Answers the receive that has `place` among an attempt's receives of `name`. `deadline` counts only if no earlier
    /// attempt has come this far. If the job must wait, this also gives the deadline that holds.
    pub fn receive(
        &mut self,
        name: &str,
        place: usize,
        deadline: Option<SystemTime>,
        now: SystemTime,
    ) -> (Reception, Option<SystemTime>) {
        let Channel { signals, taken, receives } = self.by_name.entry(name.into()).or_default();
        if place == receives.len() {
            receives.push(Receive::Open { deadline });
        }
        if let Receive::Open { deadline } = receives[place] {
            if signals.get(*taken).is_some_and(|(at, _)| deadline.is_none_or(|deadline| *at <= deadline)) {
                receives[place] = Receive::Took { signal: *taken };
                *taken += 1;
            } else if deadline.is_some_and(|deadline| deadline <= now) {
                receives[place] = Receive::TimedOut;
            }
        }
        match receives[place] {
            Receive::Open { deadline } => (Reception::MustWait, deadline),
            Receive::Took { signal } => (Reception::Value(signals[signal].1.clone()), None),
            Receive::TimedOut => (Reception::TimedOut, None),
        }
    }
}
