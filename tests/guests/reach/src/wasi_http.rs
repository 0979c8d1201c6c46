//! A GET on WASI's own interface, as other languages' libraries make it.

use std::io::Read;

use thallo_sdk::{Error, Result};
use wasip2::http::outgoing_handler;
use wasip2::http::types::{Fields, FutureIncomingResponse, OutgoingRequest, Scheme};

pub fn start(url: &str) -> Result<FutureIncomingResponse> {
    let rest = url.trim_start_matches("http://");
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let request = OutgoingRequest::new(Fields::new());
    request
        .set_scheme(Some(&Scheme::Http))
        .and(request.set_authority(Some(authority)))
        .and(request.set_path_with_query(Some(path)))
        .map_err(|()| Error::fatal("a bad URL"))?;
    outgoing_handler::handle(request, None).map_err(Error::fatal)
}

pub fn finish(future: FutureIncomingResponse) -> Result<(u16, String)> {
    future.subscribe().block();
    let response = future.get().and_then(|taken| taken.ok()).ok_or("no response")?.map_err(Error::fatal)?;
    let (body, mut text) = (response.consume().map_err(|()| "no body")?, String::new());
    body.stream().map_err(|()| "no stream")?.read_to_string(&mut text)?;
    Ok((response.status(), text))
}
