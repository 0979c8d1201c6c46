//! Runs a request that the guest gave in one piece, within its timeout and the job's limits.

use std::sync::Arc;
use std::time::Duration;

use thallo_core::time::Period;
use url::Url;

use super::client;
use super::redirects::{self, Final, Hop};
use crate::capability::bindings::thallo::plugin::calls::Redirects;
use crate::capability::bindings::thallo::plugin::http::{Request, Response};
use crate::capability::io_limits::Limits;
use crate::capability::streams::{Kind, Pipe, Stream};
use crate::capability::{Call, Error, Grants};

/// A response whose body the guest reads as a stream.
pub struct StreamedResponse {
    pub head: Response,
    pub body: Stream,
    pub redirected: bool,
}

/// Gives the response with all of its body. A call in the background has `limits`, since it is one of many.
pub async fn whole(
    grants: Arc<Grants>,
    call: Arc<Call>,
    limits: Option<Limits>,
    request: Request,
) -> Result<Response, Error> {
    let (timeout_ms, hop) = (request.timeout_ms, Hop::first(request)?);
    let (_turn, mut charge) = match &limits {
        Some(limits) => (limits.requests.acquire().await.ok(), limits.buffers.charge(0).ok()),
        None => (None, None),
    };
    within(&call, timeout_ms, hop.url.clone(), async {
        let Final { mut head, mut body, .. } = redirects::follow(&grants, &call, hop, Redirects::Follow).await?;
        while let Some(chunk) = body.next().await? {
            if let Some(charge) = &mut charge {
                charge.set(head.body.len() + chunk.len()).map_err(|_| grants.buffers_full())?;
            }
            head.body.extend_from_slice(&chunk);
        }
        Ok(head)
    })
    .await
}

/// Gives the response's head, and a stream of its body.
pub async fn download(
    grants: Arc<Grants>,
    call: Arc<Call>,
    limits: Limits,
    request: Request,
    redirects: Redirects,
) -> Result<StreamedResponse, Error> {
    let (timeout_ms, hop) = (request.timeout_ms, Hop::first(request)?);
    let turn = limits.requests.acquire_owned().await;
    let response = within(&call, timeout_ms, hop.url.clone(), redirects::follow(&grants, &call, hop, redirects));
    let Final { head, mut body, redirected } = response.await?;
    let pipe = Pipe::new(&limits.buffers).map_err(|_| grants.buffers_full())?;
    pipe.set_connected(None);
    pipe.shutdown();
    // The body is read ahead of the guest, which may wait for every response before it reads any.
    let body = Stream::spawn(Kind::Download, pipe.clone(), call, async move {
        let _turn = turn;
        while let Some(chunk) = body.next().await? {
            pipe.push(&chunk)?;
        }
        Ok(())
    });
    Ok(StreamedResponse { head, body, redirected })
}

/// Runs `work` while the job is not suspended, until the request's own timeout.
async fn within<T>(
    call: &Call,
    timeout_ms: Option<u64>,
    url: Url,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    let timeout = timeout_ms.map_or(Duration::MAX, Duration::from_millis);
    tokio::select! {
        biased;
        result = call.gate.hold(work) => result,
        () = call.gate.sleep(timeout) => {
            Err(client::failure(&url, anyhow::anyhow!("timed out after {}", Period(timeout))).into())
        }
    }
}
