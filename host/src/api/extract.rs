//! Extractors for the parts of a request. Unlike axum's own, they reject a request in the API's form of error.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{FromRequest, FromRequestParts, Request};
use bytes::Bytes;
use http::request::Parts;
use http_body_util::BodyExt;
use hyper::body::Body as _;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use thallo_core::hint::with_suggestion;
use thallo_core::store::MAX_REQUEST_JOBS;
use thallo_core::time::Period;
use tokio::sync::{OwnedSemaphorePermit, SemaphorePermit};
use tokio::time::Instant;
use utoipa::IntoParams;

use super::answer::Responder;
use super::caller::Caller;
use super::error::{Code, Error, Result};
use super::server::TRANSFER_TIMEOUT;
use super::shared::{Node, Shared};

const MAX_WAIT: Duration = Duration::from_secs(300);
/// The limit on the body of a route that takes a few settings.
const MAX_SMALL_BODY: usize = 64 << 10;

pub(super) type SharedState = axum::extract::State<Arc<Shared>>;

impl FromRequestParts<Arc<Shared>> for Node {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, shared: &Arc<Shared>) -> Result<Self> {
        let mut node = shared.node.get().cloned().ok_or_else(|| Error::new(Code::NotReady, "the node is starting"))?;
        node.admin.token = parts.extensions.get().and_then(Caller::token_name).map(Into::into);
        Ok(node)
    }
}

impl FromRequestParts<Arc<Shared>> for Responder {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, shared: &Arc<Shared>) -> Result<Self> {
        Ok(Self::new(shared.answers.clone(), parts.extensions.get().cloned().unwrap_or_default(), parts.uri.clone()))
    }
}

/// The parameters in the path.
pub(super) struct PathParams<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for PathParams<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0)).map_err(|rejection| Error::invalid(rejection.body_text()))
    }
}

/// The query parameters that `T` has fields for. A handler may take several of these, so each ignores the other
/// parameters. The router has already refused those that the route does not have.
pub(super) struct QueryParams<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for QueryParams<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        axum::extract::Query::try_from_uri(&parts.uri).map(|query| Self(query.0)).map_err(|rejection| {
            Error::invalid(rejection.body_text().replace("Failed to deserialize query string: ", "the parameter "))
        })
    }
}

/// Reads a parameter of several values with commas between them.
pub(super) fn parse_list<T: std::str::FromStr<Err: ToString>>(list: Option<&str>) -> Result<Vec<T>> {
    list.into_iter().flat_map(|list| list.split(',')).map(|one| one.trim().parse().map_err(Error::invalid)).collect()
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Wait {
    /// How long to wait for the end, such as `30s`. At most `5m`.
    #[param(value_type = Option<String>, pattern = "^[0-9]+(ms|s|m)$")]
    wait: Option<Period>,
}

/// A caller's wait for jobs to end. It counts against the node's limit on waits until it is dropped.
pub(super) struct Waiting<'a> {
    shared: &'a Shared,
    deadline: Instant,
    _permits: SemaphorePermit<'a>,
}

impl Wait {
    /// Starts a wait for that many jobs. Gives `None` if the caller did not ask to wait.
    pub fn begin<'a>(&self, shared: &'a Shared, jobs: usize) -> Result<Option<Waiting<'a>>> {
        let Some(Period(wait)) = self.wait else { return Ok(None) };
        if wait > MAX_WAIT {
            return Err(Error::invalid(format!("`wait` is past the limit of {}", Period(MAX_WAIT))));
        }
        let permits = shared.wait_permits.try_acquire_many(jobs as u32);
        let permits = permits.map_err(|_| Error::new(Code::Busy, "this node waits for as many jobs as it can"))?;
        Ok(Some(Waiting { shared, deadline: Instant::now() + wait, _permits: permits }))
    }
}

impl Waiting<'_> {
    /// Runs `future`. Gives `None` if the deadline passes or the node stops first.
    pub async fn run<T>(&self, future: impl Future<Output = T>) -> Option<T> {
        self.shared.stopping.run_until_cancelled(tokio::time::timeout_at(self.deadline, future)).await?.ok()
    }
}

/// A request's whole body. Its bytes count against the node's limit on bodies in memory until it is dropped.
pub(super) struct Body {
    pub bytes: Vec<u8>,
    permits: Option<OwnedSemaphorePermit>,
}

impl FromRequest<Arc<Shared>> for Body {
    type Rejection = Error;

    async fn from_request(request: Request, shared: &Arc<Shared>) -> Result<Self> {
        Self::read(request, shared, shared.max_body, "").await
    }
}

struct CountedAsBody {
    answer: Bytes,
    _permits: Option<OwnedSemaphorePermit>,
}

impl AsRef<[u8]> for CountedAsBody {
    fn as_ref(&self) -> &[u8] {
        &self.answer
    }
}

/// The body of a route that takes a few settings.
pub(super) struct SmallBody(pub Body);

impl FromRequest<Arc<Shared>> for SmallBody {
    type Rejection = Error;

    async fn from_request(request: Request, shared: &Arc<Shared>) -> Result<Self> {
        Body::read(request, shared, MAX_SMALL_BODY, " for this route").await.map(Self)
    }
}

impl Body {
    /// Reads at most `limit` bytes. `limit_note` follows that number in the refusal of a longer body.
    pub async fn read(request: Request, shared: &Shared, limit: usize, limit_note: &str) -> Result<Self> {
        let too_large =
            || Error::new(Code::TooLarge, format!("the body is past the limit of {limit} bytes{limit_note}"));
        let busy = || {
            Error::new(
                Code::Busy,
                format!("this node is at its limit of {} bytes for all bodies at once", shared.body_budget),
            )
        };
        let (mut body, mut bytes, mut permits) = (request.into_body(), Vec::new(), None::<OwnedSemaphorePermit>);
        let read = async {
            while bytes.len() as u64 + body.size_hint().lower() <= limit as u64 {
                let Some(frame) = body.frame().await else { return Ok(()) };
                let frame = frame.map_err(|error| Error::invalid(format!("the body broke off: {error}")))?;
                // A frame that is not data holds trailers, which no route uses.
                let data = frame.into_data().unwrap_or_default();
                // A plugin may be larger than the whole budget of a small machine. It is then the only body in memory.
                let wanted = data.len().min(shared.body_budget.saturating_sub(bytes.len()));
                let more = shared.body_permits.clone().try_acquire_many_owned(wanted as u32).map_err(|_| busy())?;
                match &mut permits {
                    Some(permits) => permits.merge(more),
                    None => permits = Some(more),
                }
                bytes.extend_from_slice(&data);
            }
            Err(too_large())
        };
        let too_slow = |_| Error::new(Code::TooSlow, format!("the body took longer than {}", Period(TRANSFER_TIMEOUT)));
        tokio::time::timeout(TRANSFER_TIMEOUT, read).await.map_err(too_slow)??;
        Ok(Self { bytes, permits })
    }

    /// Frees the body, and lets `answer` count against the limit on bodies in its place until that is sent.
    pub fn replace_with(mut self, answer: Bytes) -> Bytes {
        let permits = self.permits.as_mut().and_then(|permits| permits.split(answer.len().min(permits.num_permits())));
        Bytes::from_owner(CountedAsBody { answer, _permits: permits })
    }

    pub fn text(&self) -> Result<&str> {
        let text =
            str::from_utf8(&self.bytes).map_err(|error| Error::invalid(format!("the body is not UTF-8: {error}")));
        Ok(text?.trim_start_matches('\u{feff}'))
    }

    /// Reads a JSON object.
    pub fn object<T: DeserializeOwned>(&self) -> Result<T> {
        let text = self.text()?;
        // serde would take an array's elements for the fields of `T`.
        if !text.trim_start().starts_with('{') {
            return Err(Error::invalid("expected a JSON object as the body"));
        }
        serde_json::from_str(text).map_err(|error| {
            let (message, position) =
                (error.to_string(), format!(" at line {} column {}", error.line(), error.column()));
            let cause = message.strip_suffix(&position).filter(|_| error.is_data()).unwrap_or(&message);
            Error::invalid(with_suggestion(cause))
        })
    }
}

/// Checks the size that a caller asks a page to have.
pub(super) fn check_limit(limit: usize) -> Result<usize> {
    let invalid = || Error::invalid(format!("`limit` is from 1 to {MAX_REQUEST_JOBS}"));
    if (1..=MAX_REQUEST_JOBS).contains(&limit) { Ok(limit) } else { Err(invalid()) }
}
