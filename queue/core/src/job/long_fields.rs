//! Refuses a job's field that is far too long, before serde reads it.
//!
//! serde's error for an unknown field or a misplaced string holds the whole text, at up to six times its size.

use std::fmt;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{Invalid, JobRequest, MAX_NAME};
use crate::hint::excerpt;

/// A shorter job is not looked at, since any error about it is cheap.
const MIN_JOB_BYTES: usize = 64 << 10;
/// The longest name fits, even with each byte escaped as six.
const MAX_FIELD_BYTES: usize = 8 * MAX_NAME;

/// Checks the lengths of the fields of `json`, which is an object. Any other fault is left to the full parse.
pub(super) fn check(json: &str) -> Result<(), Invalid> {
    let mut refusal = None;
    if json.len() >= MIN_JOB_BYTES {
        // This fails whenever the visitor stops early, and on a syntax error, which the full parse reports.
        let _ = serde_json::Deserializer::from_str(json).deserialize_map(Fields(&mut refusal));
    }
    refusal.map_or(Ok(()), |why| Err(Invalid(why)))
}

struct Fields<'a>(&'a mut Option<String>);

impl<'de> Visitor<'de> for Fields<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a job")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        while let Some(name) = fields.next_key::<String>()? {
            if name.len() > MAX_NAME {
                let (start, size) = (excerpt(&name), name.len());
                *self.0 =
                    Some(format!("unknown field `{start}`: its name is {size} bytes, past the limit of {MAX_NAME}"));
                break;
            }
            let value = fields.next_value::<&RawValue>()?.get();
            let may_be_long = match &*name {
                "payload" | "payload_text" | "payload_base64" => true,
                "headers" => value.starts_with('{'),
                known if JobRequest::FIELDS.contains(&known) => false,
                // The full parse stops here too, and suggests a name.
                _ => break,
            };
            if !may_be_long && value.len() > MAX_FIELD_BYTES {
                let size = value.len();
                *self.0 =
                    Some(format!("`{name}` is {size} bytes, past the limit of {MAX_NAME} for a name or an option"));
                break;
            }
        }
        Ok(())
    }
}
