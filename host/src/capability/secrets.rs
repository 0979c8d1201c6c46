//! `thallo:plugin/secrets`: signs with a secret that the guest does not hold.

use ring::hmac;
use thallo_core::hint::excerpt;

use super::bindings::thallo::plugin::secrets::Host;
use super::{Capabilities, Error};

/// Signing cannot be interrupted, so this bounds how long it holds up other jobs.
const MAX_SIGNED_BYTES: usize = 32 << 20;

impl Host for Capabilities {
    fn hmac(&mut self, secret: String, algorithm: String, bytes: Vec<u8>) -> Result<Vec<u8>, Error> {
        let Some(found) = self.grants.config.secrets.get(secret.as_str()) else {
            let entry = format!("{secret} = {{ value = \"...\" }}");
            return Err(self.grants.deny(&format!("the secret {secret:?}"), "secrets", &entry));
        };
        let algorithm = parse_algorithm(&algorithm)?;
        if bytes.len() > MAX_SIGNED_BYTES {
            return Err(Error::TooLarge("what is to be signed is past the limit of 32 MiB".into()));
        }
        let key = hmac::Key::new(algorithm, &found.hmac_key().map_err(Error::Invalid)?);
        Ok(hmac::sign(&key, &bytes).as_ref().to_vec())
    }
}

/// Takes a hash's name as any of the three languages spells it: `sha256` or `SHA-256`.
fn parse_algorithm(name: &str) -> Result<hmac::Algorithm, Error> {
    match name.to_ascii_lowercase().replace('-', "").as_str() {
        "sha1" => Ok(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY),
        "sha256" => Ok(hmac::HMAC_SHA256),
        "sha384" => Ok(hmac::HMAC_SHA384),
        "sha512" => Ok(hmac::HMAC_SHA512),
        _ => Err(Error::Invalid(format!("the algorithm `{}` is not sha1, sha256, sha384 or sha512", excerpt(name)))),
    }
}
