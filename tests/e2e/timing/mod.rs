//! When jobs run: schedules, priorities, unique keys, rates and fairness.

mod limits;
mod schedules;

use serde_json::Value;
use thallo_core::time::Timestamp;

fn millis(time: &Value) -> i64 {
    time.as_str().unwrap().parse::<Timestamp>().unwrap().0
}
