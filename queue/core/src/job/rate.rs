//! How many jobs may start in a period, and the limits of a tenant.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::time::Period;

/// A rate such as `100/s`, `30/m` or `5/10s`. A start spends as many of its units as the job's `cost` says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    units: u32,
    per: Duration,
}

impl Rate {
    fn new(units: u32, per: Duration) -> Option<Self> {
        per.checked_div(units).filter(|period| !period.is_zero()).map(|_| Self { units, per })
    }

    /// The time that one unit takes.
    pub fn period(self) -> Duration {
        self.per / self.units
    }
}

/// What one tenant may do in one queue, over all nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct TenantLimits {
    #[cfg_attr(feature = "openapi", schema(value_type = Option<u32>))]
    pub concurrency: Option<std::num::NonZeroU32>,
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub rate: Option<Rate>,
}

impl TenantLimits {
    /// These limits, and `defaults` where they set none.
    pub fn or(self, defaults: Self) -> Self {
        Self { concurrency: self.concurrency.or(defaults.concurrency), rate: self.rate.or(defaults.rate) }
    }
}

fn not_a_rate(value: impl fmt::Display) -> String {
    format!("{value} is not a rate above zero, such as \"100/s\" or \"5/10m\"")
}

impl FromStr for Rate {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let rate = text.split_once('/').and_then(|(units, per)| {
            let per = per.trim();
            let per: Period =
                if per.starts_with(char::is_alphabetic) { format!("1{per}").parse() } else { per.parse() }.ok()?;
            Self::new(units.trim().parse().ok()?, per.0)
        });
        rate.ok_or_else(|| not_a_rate(format_args!("{text:?}")))
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let per = Period(self.per).to_string();
        let unit_alone = per.strip_prefix('1').filter(|unit| unit.chars().all(char::is_alphabetic));
        write!(f, "{}/{}", self.units, unit_alone.unwrap_or(&per))
    }
}

impl Serialize for Rate {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match serializer.is_human_readable() {
            true => serializer.collect_str(self),
            false => (self.units, self.per).serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Rate {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            let (units, per) = Deserialize::deserialize(deserializer)?;
            return Self::new(units, per).ok_or_else(|| de::Error::custom("a rate is zero"));
        }
        match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::String(text) => text.parse().map_err(de::Error::custom),
            other => Err(de::Error::custom(not_a_rate(other))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_is_written_as_people_write_it_and_reads_back() {
        for text in ["100/s", "30/m", "5/10s", "1/ms", "7/1h 30m", "2/day"] {
            assert_eq!(text.parse::<Rate>().unwrap().to_string(), text);
        }
        assert_eq!(" 4 / 2s".parse::<Rate>().unwrap().period(), Duration::from_millis(500));
        for text in ["0/s", "100", "1/0s", "-1/s", "1.5/s", "5/x"] {
            assert!(text.parse::<Rate>().unwrap_err().contains("is not a rate above zero"), "{text}");
        }
    }
}
