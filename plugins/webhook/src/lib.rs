//! Posts events to customers' servers, each customer's in order.

use std::time::{Duration, SystemTime};

use base64::prelude::*;
use serde::Deserialize;
use serde_json::value::RawValue;
use thallo_sdk::{Context, Error, HostError, Result};

const TIMEOUT: Duration = Duration::from_secs(15);
const LONGEST_WAIT: Duration = Duration::from_secs(24 * 3600);

#[derive(Deserialize)]
struct Delivery {
    url: String,
    event: Box<RawValue>,
}

/// A job that waits for its retry stays at the head of its group, which is all that keeps the order.
fn deliver(ctx: &Context, Delivery { url, event }: Delivery) -> Result<u16> {
    let Some(customer) = &ctx.job().group else {
        return Err(Error::fatal("give the job its customer as `group`"));
    };
    let mut request = ctx.http().post(url).header("content-type", "application/json").body(event.get());
    for (name, value) in signature_headers(ctx, customer, event.get())? {
        request = request.header(name, value);
    }
    // This is only a placeholder. The node puts the token in its place, and only for that customer's own origin.
    if let Ok(token) = ctx.env(&format!("TOKEN_{customer}")) {
        request = request.header("authorization", format!("Bearer {token}"));
    }
    let response = request.header("idempotency-key", &ctx.job().id).timeout(TIMEOUT).send()?;
    let answer = format!("the server answered {}", response.status);
    match (response.status, response.header("retry-after").and_then(|value| wait(value, ctx.now()))) {
        (200..=299, _) => Ok(response.status),
        (410, _) => Err(Error::fatal(answer)),
        (_, Some(wait)) => Err(Error::retry_after(wait.min(LONGEST_WAIT), answer)),
        (_, None) => Err(Error::retry(answer)),
    }
}

/// The headers of Standard Webhooks, if the customer has a signing key.
fn signature_headers(ctx: &Context, customer: &str, body: &str) -> Result<Vec<(&'static str, String)>> {
    let (id, seconds) = (&ctx.job().id, ctx.now().duration_since(SystemTime::UNIX_EPOCH)?.as_secs());
    match ctx.hmac(&format!("KEY_{customer}"), "sha256", format!("{id}.{seconds}.{body}")) {
        Err(HostError::Denied(_)) => Ok(Vec::new()),
        signature => Ok(vec![
            ("webhook-id", id.clone()),
            ("webhook-timestamp", seconds.to_string()),
            ("webhook-signature", format!("v1,{}", BASE64_STANDARD.encode(signature?))),
        ]),
    }
}

/// `Retry-After` is a number of seconds, or a date.
fn wait(retry_after: &str, now: SystemTime) -> Option<Duration> {
    let until = || Some(httpdate::parse_http_date(retry_after).ok()?.duration_since(now).unwrap_or_default());
    retry_after.parse().ok().map(Duration::from_secs).or_else(until)
}

thallo_sdk::plugin!(deliver);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let now = httpdate::parse_http_date("Sun, 06 Nov 1994 08:49:37 GMT").unwrap();
        let values = ["120", "Sun, 06 Nov 1994 08:50:00 GMT", "Sun, 06 Nov 1994 08:00:00 GMT", "soon"];
        assert_eq!(
            values.map(|value| wait(value, now).map(|wait| wait.as_secs())),
            [Some(120), Some(23), Some(0), None]
        );
    }
}
