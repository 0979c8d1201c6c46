//! Reads a response's body, up to the plugin's `max_reply`.

use std::io::Write;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use flate2::write::MultiGzDecoder;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use url::Url;

use crate::capability::Grants;
use crate::capability::streams::StreamError;

pub struct ResponseBody {
    grants: Arc<Grants>,
    origin: url::Origin,
    incoming: Incoming,
    received: usize,
    gzip: Option<Box<Gzip>>,
}

struct Gzip {
    decoder: MultiGzDecoder<Vec<u8>>,
    /// Received, and not yet given to the decoder.
    input: Bytes,
    decoded: usize,
    has_ended: bool,
}

impl ResponseBody {
    /// Fails at once if the length that the response declares is past the limit.
    pub fn new(grants: Arc<Grants>, url: &Url, incoming: Incoming) -> Result<Self, StreamError> {
        let body = Self { grants, origin: url.origin(), incoming, received: 0, gzip: None };
        body.check_size(body.incoming.size_hint().lower().try_into().unwrap_or(usize::MAX))?;
        Ok(body)
    }

    /// Makes `next` decompress the body. The limit then applies to both the compressed and the decompressed size.
    pub fn decode_gzip(&mut self) {
        let decoder = MultiGzDecoder::new(Vec::new());
        self.gzip = Some(Box::new(Gzip { decoder, input: Bytes::new(), decoded: 0, has_ended: false }));
    }

    pub async fn next(&mut self) -> Result<Option<Bytes>, StreamError> {
        let Some(mut gzip) = self.gzip.take() else { return self.receive().await };
        let chunk = self.decompress(&mut gzip).await;
        self.gzip = Some(gzip);
        chunk
    }

    async fn receive(&mut self) -> Result<Option<Bytes>, StreamError> {
        let frame = self.incoming.frame().await.transpose().map_err(|error| self.failure(error))?;
        let chunk = frame.and_then(|frame| frame.into_data().ok());
        self.received += chunk.as_ref().map_or(0, Bytes::len);
        self.check_size(self.received).map(|()| chunk)
    }

    /// Each `write` decodes only some kilobytes, so a small body that expands to gigabytes is stopped at the limit.
    async fn decompress(&mut self, gzip: &mut Gzip) -> Result<Option<Bytes>, StreamError> {
        while gzip.decoder.get_ref().is_empty() && !gzip.has_ended {
            let step = if !gzip.input.is_empty() {
                tokio::task::coop::consume_budget().await;
                // Without the flush, the last bytes of a streamed event would wait in the decoder for the next.
                let written = gzip.decoder.write(&gzip.input).map(|length| gzip.input.advance(length));
                written.and_then(|()| gzip.decoder.flush())
            } else if let Some(chunk) = self.receive().await? {
                gzip.input = chunk;
                Ok(())
            } else {
                gzip.has_ended = true;
                // A 204 or 304 may name an encoding, and has no body.
                if self.received == 0 { Ok(()) } else { gzip.decoder.try_finish() }
            };
            step.map_err(|error| self.failure(anyhow::anyhow!("the response is not valid gzip: {error}")))?;
        }
        let chunk = std::mem::take(gzip.decoder.get_mut());
        gzip.decoded += chunk.len();
        self.check_size(gzip.decoded)?;
        Ok((!chunk.is_empty()).then(|| chunk.into()))
    }

    fn check_size(&self, size: usize) -> Result<(), StreamError> {
        if size > self.grants.config.max_reply {
            return Err(self
                .grants
                .connection_settings
                .too_large(&format!("the response of {}", self.origin.ascii_serialization()))
                .into());
        }
        Ok(())
    }

    fn failure(&self, error: impl Into<anyhow::Error>) -> StreamError {
        StreamError::caused_by(&format!("HTTP to {}", self.origin.ascii_serialization()), error)
    }
}
