//! Records and replays the requests of `wasi:http`. A request's body is not compared, since it may still be on its way
//! when the response comes.

use bytes::Bytes;
use futures_util::stream;
use http::{Request, Response};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use serde::{Deserialize, Serialize};
use wasmtime_wasi_http::{Error as Code, WasiBody};

use crate::capability::Tape;
use crate::capability::recording::{CallText, Halt, Pending, Replayed};

pub(super) type Task = Box<dyn Future<Output = Result<(), Code>> + Send>;
pub(super) type Exchange = Box<dyn Future<Output = Result<(Response<WasiBody>, Task), Code>> + Send>;

#[derive(Serialize, Deserialize)]
enum Answer {
    Response { status: u16, headers: Vec<(String, Vec<u8>)> },
    Denied,
    TimedOut,
    Failed(String),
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
        let (response, task) = Box::into_pin(exchange).await.inspect_err(|code| {
            call.answer(&match code {
                Code::HttpRequestDenied => Answer::Denied,
                Code::ConnectionReadTimeout => Answer::TimedOut,
                Code::InternalError(Some(why)) => Answer::Failed(why.clone()),
                other => Answer::Failed(other.to_string()),
            });
        })?;
        let headers = response.headers().iter().map(|(name, value)| (name.to_string(), value.as_bytes().into()));
        call.answer(&Answer::Response { status: response.status().as_u16(), headers: headers.collect() });
        // No stream has the id 0.
        let keep = move |frame: &Frame<Bytes>| frame.data_ref().into_iter().for_each(|bytes| call.add_data(0, bytes));
        Ok((response.map(|body| body.inspect_frame(keep).boxed_unsync()), task))
    })
}

pub(super) fn replay(tape: &Tape, request: Request<WasiBody>) -> Exchange {
    let replayed = tape.replay(describe(&request));
    Box::new(async move {
        // The guest waits until it has written its body.
        let mut body = request.into_body();
        while body.frame().await.is_some_and(|frame| frame.is_ok()) {}
        let Replayed { answer, data } = replayed.map_err(|halt: Halt| Code::InternalError(Some(halt.to_string())))?;
        let (status, headers) = match answer {
            Answer::Response { status, headers } => (status, headers),
            Answer::Denied => return Err(Code::HttpRequestDenied),
            Answer::TimedOut => return Err(Code::ConnectionReadTimeout),
            Answer::Failed(why) => return Err(Code::InternalError(Some(why))),
        };
        let head = headers
            .into_iter()
            .fold(Response::builder().status(status), |head, (name, value)| head.header(name, value));
        let frames = stream::iter((!data.is_empty()).then(|| Ok(Frame::data(data.into()))));
        let response = head.body(StreamBody::new(frames).boxed_unsync()).map_err(|_| Code::HttpProtocolError)?;
        Ok((response, Box::new(async { Ok(()) }) as Task))
    })
}
