//! The span of an HTTP request, which lasts until the response's head has come.

use http::{HeaderMap, HeaderName, HeaderValue, Method, Response};
use opentelemetry::KeyValue;
use url::Url;

use crate::capability::Call;
use crate::capability::streams::StreamError;
use crate::telemetry::Span;

/// It leaves out the path and the query, which may hold a token.
pub(super) fn request_span(call: &Call, url: &Url, method: &Method) -> Option<Span> {
    call.client_span(|| {
        let attributes = vec![
            KeyValue::new("http.request.method", method.to_string()),
            KeyValue::new("url.scheme", url.scheme().to_owned()),
            KeyValue::new("server.address", url.host_str().unwrap_or_default().to_owned()),
            KeyValue::new("server.port", i64::from(url.port_or_known_default().unwrap_or_default())),
        ];
        (method.to_string(), attributes)
    })
}

pub(super) fn end_request_span<B>(span: Option<Span>, sent: Result<&Response<B>, &StreamError>) {
    let Some(span) = span else { return };
    match sent.map(|response| response.status().as_u16()) {
        Ok(status) => {
            span.set("http.response.status_code", i64::from(status));
            if status >= 400 {
                span.fail(status.to_string(), "");
            }
        }
        Err(error) => span.fail(error.kind.name(), ""),
    }
}

/// Adds the request's trace context, unless the guest has set its own.
pub(super) fn add_trace_headers(headers: &mut HeaderMap, call: &Call, span: Option<&Span>) {
    if headers.contains_key("traceparent") {
        return;
    }
    for (name, value) in span.map_or_else(|| call.trace_headers(), Span::trace_headers) {
        if let (Ok(name), Ok(value)) = (HeaderName::try_from(name), HeaderValue::try_from(value)) {
            headers.entry(name).or_insert(value);
        }
    }
}
