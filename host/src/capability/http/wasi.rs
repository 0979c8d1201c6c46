//! `wasi:http`, on the same grants and connections. Its requests run in tasks that end with their instance.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use url::Url;
use wasmtime_wasi_http::{Error as Code, RequestOptions, WasiBody, WasiHttpHooks};

use super::wasi_replay::{self, Exchange, Task};
use super::wasi_requests::WasiLimits;
use super::{ResponseBody, client};
use crate::capability::streams::StreamError;
use crate::capability::{Call, Capabilities, Error, Grants, JobLog};

/// What an unread chunk takes beside its bytes.
const CHUNK_OVERHEAD: usize = 128;

type Chunk = Result<(Bytes, OwnedSemaphorePermit), Code>;

impl WasiHttpHooks for Capabilities {
    fn send_request(&mut self, request: Request<WasiBody>, options: Option<RequestOptions>, _: Task) -> Exchange {
        match self.tape.clone() {
            None => self.start_request(request, options),
            Some(tape) if tape.is_replaying() => wasi_replay::replay(&tape, request),
            Some(tape) => {
                wasi_replay::record(tape.record(wasi_replay::describe(&request)), self.start_request(request, options))
            }
        }
    }
}

impl Capabilities {
    fn start_request(&mut self, request: Request<WasiBody>, options: Option<RequestOptions>) -> Exchange {
        let Ok(call) = self.running() else { return Box::new(async { Err(Code::HttpRequestDenied) }) };
        let Ok(url) = request.uri().to_string().parse() else {
            return Box::new(async { Err(Code::HttpRequestUriInvalid) });
        };
        let limits = self.wasi_requests.register(self.grants.config.memory);
        let (grants, log, options) = (self.grants.clone(), self.log.clone(), options.unwrap_or_default());
        Box::new(Fetch { grants, call, log, limits, url, options }.start(request))
    }
}

struct Fetch {
    grants: Arc<Grants>,
    call: Arc<Call>,
    log: JobLog,
    limits: WasiLimits,
    url: Url,
    options: RequestOptions,
}

impl Fetch {
    async fn start(self, request: Request<WasiBody>) -> Result<(Response<WasiBody>, Task), Code> {
        let permit = self.limits.permits.clone().acquire_owned().await;
        // The client does not say when it has connected, so the two timeouts are added into one.
        let RequestOptions { connect_timeout, first_byte_timeout, .. } = self.options;
        let timeout = first_byte_timeout.map(|first| first.saturating_add(connect_timeout.unwrap_or_default()));
        let sent = client::send(&self.grants, &self.call, &self.url, request);
        let (head, incoming) = self.run_with_timeout(timeout, sent).await?.into_parts();

        // The body is read ahead of the guest, which may wait for every response before it reads any. The channel needs
        // no bound of its own, since each chunk holds permits of `buffer_space`.
        let (sender, mut chunks) = mpsc::unbounded_channel::<Chunk>();
        let frames = futures_util::stream::poll_fn(move |context| {
            chunks.poll_recv(context).map(|chunk| chunk.map(|chunk| chunk.map(|(bytes, _space)| Frame::data(bytes))))
        });
        let download = async move {
            if let Err(code) = self.download(incoming, &sender).await {
                // This fails only if the guest has dropped the body, and so wants no more of it.
                let _ = sender.send(Err(code));
            }
            // Release the limits before `sender` is dropped. The guest may end its job as soon as it sees the end of
            // the body, and `should_retire` must not find them in use then.
            drop((self, permit));
            Ok(())
        };
        Ok((Response::from_parts(head, StreamBody::new(frames).boxed_unsync()), Box::new(download)))
    }

    async fn download(&self, body: Incoming, sender: &mpsc::UnboundedSender<Chunk>) -> Result<(), Code> {
        let mut body = ResponseBody::new(self.grants.clone(), &self.url, body).map_err(|it| self.report(it.into()))?;
        while let Some(chunk) = self.run_with_timeout(self.options.between_bytes_timeout, body.next()).await? {
            let buffer_space =
                self.limits.buffer_space.clone().try_acquire_many_owned((chunk.len() + CHUNK_OVERHEAD) as u32);
            let full = || format!("the job's unread HTTP responses are past {}", self.grants.key("memory"));
            let buffer_space = buffer_space.map_err(|_| self.report(Error::TooLarge(full())))?;
            if sender.send(Ok((chunk, buffer_space))).is_err() {
                break;
            }
        }
        Ok(())
    }

    async fn run_with_timeout<T>(
        &self,
        timeout: Option<Duration>,
        work: impl Future<Output = Result<T, StreamError>>,
    ) -> Result<T, Code> {
        tokio::select! {
            biased;
            result = self.call.gate.run_while_open(work) => result.map_err(|error| self.report(error.into())),
            () = self.call.gate.sleep(timeout.unwrap_or(Duration::MAX)) => Err(Code::ConnectionReadTimeout),
        }
    }

    /// WASI's codes mostly carry no text, and `fetch` shows none, so the reason goes to the job's log.
    fn report(&self, error: Error) -> Code {
        let (code, reason) = match error {
            Error::Denied(reason) => (Code::HttpRequestDenied, reason),
            Error::Invalid(reason) => (Code::HttpRequestUriInvalid, reason),
            Error::TooLarge(reason) => (Code::HttpResponseBodySize(None), reason),
            Error::Failed(reason) => (Code::InternalError(Some(reason.clone())), reason),
        };
        self.log.warn(reason);
        code
    }
}
