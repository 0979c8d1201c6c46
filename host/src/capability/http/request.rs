//! Runs a request that the guest gave in one piece, within its timeout and the job's limits.

use std::sync::Arc;
use std::time::Duration;

use thallo_core::time::Period;
use url::Url;

use super::client;
use super::redirects::{self, FinalResponse, Hop};
use crate::capability::bindings::thallo::plugin::calls::Redirects;
use crate::capability::bindings::thallo::plugin::http::{Request, Response};
use crate::capability::io_limits::IoLimits;
use crate::capability::streams::{Kind, Pipe, Stream};
use crate::capability::{Call, Error, Grants};

/// A response whose body the guest reads as a stream.
pub struct StreamedResponse {
    pub head: Response,
    pub body: Stream,
    pub redirected: bool,
}

/// Sends the request, and gives the response with all of its body. Only a background call passes `limits`, since only
/// those can run many at once.
pub async fn send_buffered(
    grants: Arc<Grants>,
    call: Arc<Call>,
    limits: Option<IoLimits>,
    request: Request,
) -> Result<Response, Error> {
    let (timeout_ms, hop) = (request.timeout_ms, Hop::first(request)?);
    let (_permit, mut charge) = match &limits {
        // Neither fails: the semaphore is never closed, and a charge of no bytes always fits.
        Some(limits) => (limits.requests.acquire().await.ok(), limits.buffers.charge(0).ok()),
        None => (None, None),
    };
    run_with_timeout(&call, timeout_ms, hop.url.clone(), async {
        let FinalResponse { mut head, mut body, .. } =
            redirects::follow(&grants, &call, hop, Redirects::Follow).await?;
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

/// Sends the request, and gives the response's head with a stream of its body.
pub async fn download(
    grants: Arc<Grants>,
    call: Arc<Call>,
    limits: IoLimits,
    request: Request,
    redirects: Redirects,
) -> Result<StreamedResponse, Error> {
    let (timeout_ms, hop) = (request.timeout_ms, Hop::first(request)?);
    let permit = limits.requests.acquire_owned().await;
    let response =
        run_with_timeout(&call, timeout_ms, hop.url.clone(), redirects::follow(&grants, &call, hop, redirects));
    let FinalResponse { head, mut body, redirected } = response.await?;
    let pipe = Pipe::new(&limits.buffers).map_err(|_| grants.buffers_full())?;
    pipe.set_connected(None);
    pipe.shutdown();
    // The body is read ahead of the guest, which may wait for every response before it reads any.
    let body = Stream::spawn(Kind::Download, pipe.clone(), call, async move {
        let _permit = permit;
        while let Some(chunk) = body.next().await? {
            pipe.push(&chunk)?;
        }
        Ok(())
    });
    Ok(StreamedResponse { head, body, redirected })
}

/// Runs `work` while the job is not suspended, until the request's own timeout.
async fn run_with_timeout<T>(
    call: &Call,
    timeout_ms: Option<u64>,
    url: Url,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    let timeout = timeout_ms.map_or(Duration::MAX, Duration::from_millis);
    tokio::select! {
        biased;
        result = call.gate.run_while_open(work) => result,
        () = call.gate.sleep(timeout) => {
            Err(client::failure(&url, anyhow::anyhow!("timed out after {}", Period(timeout))).into())
        }
    }
}
