//! Records and replays the requests of `wasi:http`. A request's body is not compared, since it may still be on its way
//! when the response comes.

use std::task::{Poll, ready};

use futures_util::{StreamExt, stream};
use http::{Request, Response};
use http_body_util::{BodyExt, BodyStream, StreamBody};
use hyper::body::Frame;
use serde::{Deserialize, Serialize};
use wasmtime_wasi_http::{Error as Code, WasiBody};

use crate::capability::Tape;
use crate::capability::recording::{CallText, Halt, Pending, Replayed};

pub(super) type Task = Box<dyn Future<Output = Result<(), Code>> + Send>;
pub(super) type Exchange = Box<dyn Future<Output = Result<(Response<WasiBody>, Task), Code>> + Send>;

#[derive(Serialize, Deserialize)]
enum Answer {
    Response(Head),
    Failed(Failure),
    /// The body has no proper end after its recorded bytes.
    BrokenResponse(Head, Failure),
}

#[derive(Clone, Serialize, Deserialize)]
struct Head {
    status: u16,
    headers: Vec<(String, Vec<u8>)>,
}

#[derive(Serialize, Deserialize)]
enum Failure {
    Denied,
    TimedOut,
    TooLarge(Option<u64>),
    Other(String),
}

impl From<&Code> for Failure {
    fn from(code: &Code) -> Self {
        match code {
            Code::HttpRequestDenied => Self::Denied,
            Code::ConnectionReadTimeout => Self::TimedOut,
            Code::HttpResponseBodySize(size) => Self::TooLarge(*size),
            Code::InternalError(Some(why)) => Self::Other(why.clone()),
            other => Self::Other(other.to_string()),
        }
    }
}

impl From<Failure> for Code {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Denied => Self::HttpRequestDenied,
            Failure::TimedOut => Self::ConnectionReadTimeout,
            Failure::TooLarge(size) => Self::HttpResponseBodySize(size),
            Failure::Other(why) => Self::InternalError(Some(why)),
        }
    }
}

pub(super) fn describe(request: &Request<WasiBody>) -> CallText {
    let start = CallText::new(format_args!("wasi:http {} {}", request.method(), request.uri()));
    request
        .headers()
        .iter()
        .fold(start, |text, (name, value)| text.line([name.as_str().as_bytes(), b": ", value.as_bytes()].concat()))
}

/// Records the response's head, and its body as far as the guest reads it.
pub(super) fn record(call: Pending, exchange: Exchange) -> Exchange {
    Box::new(async move {
        let (response, task) =
            Box::into_pin(exchange).await.inspect_err(|code| call.answer(&Answer::Failed(code.into())))?;
        let headers = response.headers().iter().map(|(name, value)| (name.to_string(), value.as_bytes().into()));
        let head = Head { status: response.status().as_u16(), headers: headers.collect() };
        // This stays if the attempt ends before the body does.
        let unfinished = Failure::Other("the recorded attempt got no more of this body".into());
        call.answer(&Answer::BrokenResponse(head.clone(), unfinished));
        Ok((response.map(|body| record_body(call, head, body)), task))
    })
}

fn record_body(call: Pending, head: Head, body: WasiBody) -> WasiBody {
    let mut frames = BodyStream::new(body);
    let recorded = stream::poll_fn(move |context| {
        let next = ready!(frames.poll_next_unpin(context));
        match &next {
            // No stream has the id 0.
            Some(Ok(frame)) => frame.data_ref().into_iter().for_each(|bytes| call.add_data(0, bytes)),
            Some(Err(code)) => call.revise(&Answer::BrokenResponse(head.clone(), code.into())),
            None => call.revise(&Answer::Response(head.clone())),
        }
        Poll::Ready(next)
    });
    StreamBody::new(recorded).boxed_unsync()
}

pub(super) fn replay(tape: &Tape, request: Request<WasiBody>) -> Exchange {
    let replayed = tape.replay(describe(&request));
    Box::new(async move {
        // The guest waits until it has written its body.
        let mut body = request.into_body();
        while body.frame().await.is_some_and(|frame| frame.is_ok()) {}
        let Replayed { answer, data } = replayed.map_err(|halt: Halt| Code::InternalError(Some(halt.to_string())))?;
        let (Head { status, headers }, failure) = match answer {
            Answer::Response(head) => (head, None),
            Answer::BrokenResponse(head, failure) => (head, Some(failure)),
            Answer::Failed(failure) => return Err(failure.into()),
        };
        let head = headers
            .into_iter()
            .fold(Response::builder().status(status), |head, (name, value)| head.header(name, value));
        let data = (!data.is_empty()).then(|| Ok(Frame::data(data.into())));
        let frames = stream::iter(data.into_iter().chain(failure.map(|failure| Err(failure.into()))));
        let response = head.body(StreamBody::new(frames).boxed_unsync()).map_err(|_| Code::HttpProtocolError)?;
        Ok((response, Box::new(async { Ok(()) }) as Task))
    })
}
