//! The smallest plugin: `math.add` takes `{"a": 1, "b": 2}` and returns `3`.

use thallo_sdk::{Context, Result};

#[derive(serde::Deserialize)]
struct Pair {
    a: i64,
    b: i64,
}

fn add(_: &Context, pair: Pair) -> Result<i64> {
    Ok(pair.a + pair.b)
}

thallo_sdk::plugin!(add);

#[cfg(test)]
mod tests {
    use thallo_sdk::Error;
    use thallo_sdk::testing::TestJob;

    use super::*;

    #[test]
    fn adds_two_numbers() {
        assert_eq!(TestJob::new(r#"{"a": 2, "b": 3}"#).run(add).result, Ok(5));
    }

    #[test]
    fn a_missing_number_is_fatal() {
        assert!(matches!(TestJob::new(r#"{"a": 2}"#).run(add).result, Err(Error::Fatal(_))));
    }
}
