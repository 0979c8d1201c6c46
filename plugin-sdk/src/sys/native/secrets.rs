//! Secrets under test: the handler gets placeholders, and the test's server gets the values.

use base64::prelude::*;
use hmac::{Hmac, Mac};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use super::{Result, denied, with};
use crate::HostError;
use crate::http::{Request, Response};

const MAX_SIGNED_BYTES: usize = 32 << 20;
const QUERY_ESCAPES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub fn placeholder(name: &str) -> String {
    format!("thallo_secret_{}_", name.bytes().map(|byte| format!("{byte:02x}")).collect::<String>())
}

pub fn hmac(secret: &str, algorithm: &str, bytes: &[u8]) -> Result<Vec<u8>> {
    fn sign<M: Mac + hmac::digest::KeyInit>(key: &[u8], bytes: &[u8]) -> Vec<u8> {
        let signer = <M as Mac>::new_from_slice(key).expect("an HMAC takes a key of any length");
        signer.chain_update(bytes).finalize().into_bytes().to_vec()
    }
    let key = with(|run| run.node.secrets.get(secret).cloned()).ok_or_else(|| denied(secret, "secret"))?;
    if bytes.len() > MAX_SIGNED_BYTES {
        return Err(HostError::TooLarge("what is to be signed is past the limit of 32 MiB".into()));
    }
    match algorithm.to_ascii_lowercase().replace('-', "").as_str() {
        "sha1" => Ok(sign::<Hmac<sha1::Sha1>>(&key, bytes)),
        "sha256" => Ok(sign::<Hmac<sha2::Sha256>>(&key, bytes)),
        "sha384" => Ok(sign::<Hmac<sha2::Sha384>>(&key, bytes)),
        "sha512" => Ok(sign::<Hmac<sha2::Sha512>>(&key, bytes)),
        _ => Err(HostError::Invalid(format!("the algorithm `{algorithm}` is not sha1, sha256, sha384 or sha512"))),
    }
}

/// Gives the request as its server gets it.
pub fn fill_in(mut request: Request) -> Result<Request> {
    for (name, value) in with(|run| run.node.secrets.clone()) {
        let (placeholder, value) = (placeholder(&name), String::from_utf8_lossy(&value));
        let (address, query) = request.url.split_at(request.url.find('?').unwrap_or(request.url.len()));
        let is_misplaced = address.contains(&placeholder)
            || String::from_utf8_lossy(&request.body).contains(&placeholder)
            || request.headers.iter().any(|(header, _)| header.contains(&placeholder));
        if is_misplaced {
            return Err(HostError::Denied(format!(
                "the secret {name} is in a request's path, header names or body: the node puts its value only in \
                 headers and the query"
            )));
        }
        let is_sent = query.contains(&placeholder) || request.headers.iter().any(|(_, header)| is_in_header(header));
        if is_sent && request.method == "TRACE" {
            return Err(HostError::Denied(
                "a TRACE request cannot carry a secret, since its response repeats it".into(),
            ));
        }
        request.url = format!("{address}{}", query.replace(&placeholder, &in_query(&value)));
        for (_, header) in &mut request.headers {
            *header = match basic_credentials(header).filter(|credentials| credentials.contains(&placeholder)) {
                Some(credentials) => {
                    format!("Basic {}", BASE64_STANDARD.encode(credentials.replace(&placeholder, &value)))
                }
                None => header.replace(&placeholder, &value),
            };
        }
    }
    Ok(request)
}

/// Puts back, in a response's headers, the placeholders that its request had. A redirect often repeats the query.
pub fn hide_in(response: &mut Response, request: &Request) {
    for (name, value) in with(|run| run.node.secrets.clone()) {
        let (placeholder, value) = (placeholder(&name), String::from_utf8_lossy(&value));
        let has_it = |text: &str| basic_credentials(text).as_deref().unwrap_or(text).contains(&placeholder);
        if has_it(&request.url) || request.headers.iter().any(|(_, header)| has_it(header)) {
            for (_, header) in &mut response.headers {
                *header = header.replace(&*value, &placeholder).replace(&in_query(&value), &placeholder);
            }
        }
    }
}

fn in_query(value: &str) -> String {
    percent_encode(value.as_bytes(), QUERY_ESCAPES).to_string()
}

/// Whether a header's value has a placeholder. Such a header follows no redirect.
pub fn is_in_header(value: &str) -> bool {
    let text = basic_credentials(value).unwrap_or_else(|| value.into());
    with(|run| run.node.secrets.keys().any(|name| text.contains(&placeholder(name))))
}

fn basic_credentials(header: &str) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(header.strip_prefix("Basic ")?).ok()?).ok()
}
