//! `thallo:app/delivery`: how the app plugin reaches its application. The guest never holds the secret.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use base64::prelude::*;
use http::header::{CONNECTION, CONTENT_TYPE, RETRY_AFTER};
use http_body_util::{BodyExt, Full};
use ring::hmac;
use thallo_core::job::JobId;
use thallo_core::time::Timestamp;

use self::bindings::thallo::app::delivery::{Error, Host, Response};
use super::http::ResponseBody;
use super::http::client::{self, SendError};
use super::streams::StreamError;
use super::{Call, Capabilities, Grants, SnoozeKind};
use crate::config::AppConfig;

pub mod bindings {
    wasmtime::component::bindgen!({
        world: "app",
        path: "app/app.wit",
        imports: { "thallo:app/delivery.post": async },
    });
}

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

impl Host for Capabilities {
    async fn post(&mut self, body: Vec<u8>) -> Result<Response, Error> {
        let (Some(app), Some(call)) = (&self.grants.config.app, &self.call) else {
            return Err(Error::Failed("only a job of a plugin with `app` can be delivered".into()));
        };
        call.gate.run_while_open(deliver(&self.grants, call, app, body)).await
    }

    fn postpone(&mut self) {
        self.snooze_kind = SnoozeKind::Postponement;
    }

    fn park(&mut self) {
        if let Some(call) = self.call.as_ref().filter(|_| self.grants.config.app.is_some()) {
            call.effects.task_is_unknown.store(true, Relaxed);
        }
    }
}

/// Sends the job on a new connection. On a reused one, two cases would look the same: the application closed the
/// connection as idle, which must not cost an attempt, or it crashed while it ran the job, which must.
async fn deliver(grants: &Arc<Grants>, call: &Call, app: &AppConfig, body: Vec<u8>) -> Result<Response, Error> {
    let (id, timestamp) = (format!("msg_{}", JobId::generate()), Timestamp::now().0 / 1000);
    let request = http::Request::post("/")
        .header(CONTENT_TYPE, "application/json")
        .header(CONNECTION, "close")
        .header("webhook-signature", sign(&app.secret.key, &id, timestamp, &body))
        .header("webhook-id", id)
        .header("webhook-timestamp", timestamp)
        .body(Full::from(body).map_err(Into::into).boxed_unsync())
        .expect("these headers are valid");
    // A server that never accepts must count as unreachable before the job's own timeout fails the attempt.
    let connect_timeout = CONNECT_TIMEOUT.min(call.timeout / 2);
    let sent = client::send_on_new_connection(grants, call, &app.url.0, request, connect_timeout).await;
    let failed = |error: StreamError| Error::Failed(error.message);
    let (head, incoming) = match sent {
        Ok(response) => response.into_parts(),
        Err(SendError::NoConnection(error)) => return Err(Error::Unreachable(error.message)),
        Err(SendError::Other(error)) => return Err(failed(error)),
    };
    let (mut chunks, mut body) = (ResponseBody::new(grants.clone(), &app.url.0, incoming).map_err(failed)?, Vec::new());
    while let Some(chunk) = chunks.next().await.map_err(failed)? {
        body.extend_from_slice(&chunk);
    }
    let retry_after = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()).map(Into::into);
    Ok(Response { status: head.status.as_u16(), retry_after, body })
}

/// The `webhook-signature` header of Standard Webhooks.
fn sign(key: &[u8], id: &str, timestamp: i64, body: &[u8]) -> String {
    let mut signer = hmac::Context::with_key(&hmac::Key::new(hmac::HMAC_SHA256, key));
    signer.update(format!("{id}.{timestamp}.").as_bytes());
    signer.update(body);
    format!("v1,{}", BASE64_STANDARD.encode(signer.sign()))
}
