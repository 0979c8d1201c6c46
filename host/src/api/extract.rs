//! The parts of a request, each refused in the API's own form of error.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{FromRequest, FromRequestParts, Request};
use http::request::Parts;
use http_body_util::BodyExt;
use hyper::body::Body as _;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use thallo_core::hint::with_suggestion;
use thallo_core::time::Period;
use tokio::sync::{OwnedSemaphorePermit, SemaphorePermit};
use tokio::time::Instant;
use utoipa::IntoParams;

use super::error::{Code, Error, Result};
use super::server::PATIENCE;
use super::{Node, Shared};

const LONGEST_WAIT: Duration = Duration::from_secs(300);

pub(super) type App = axum::extract::State<Arc<Shared>>;

impl FromRequestParts<Arc<Shared>> for Node {
    type Rejection = Error;

    async fn from_request_parts(_: &mut Parts, shared: &Arc<Shared>) -> Result<Self> {
        shared.node.get().cloned().ok_or_else(|| Error::new(Code::NotReady, "the node is starting"))
    }
}

/// The names in the path.
pub(super) struct Named<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Named<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0)).map_err(|rejection| Error::invalid(rejection.body_text()))
    }
}

/// Some of the query. The router has refused parameters that the route does not describe.
pub(super) struct Params<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Params<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        axum::extract::Query::try_from_uri(&parts.uri).map(|query| Self(query.0)).map_err(|rejection| {
            Error::invalid(rejection.body_text().replace("Failed to deserialize query string: ", "the parameter "))
        })
    }
}

/// Reads a parameter of several values with commas between them.
pub(super) fn each<T: std::str::FromStr<Err: ToString>>(list: Option<&str>) -> Result<Vec<T>> {
    list.into_iter().flat_map(|list| list.split(',')).map(|one| one.trim().parse().map_err(Error::invalid)).collect()
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Wait {
    /// How long to wait for the end, such as `30s`. At most `5m`.
    #[param(value_type = Option<String>, pattern = "^[0-9]+(ms|s|m)$")]
    wait: Option<Period>,
}

/// A place among the node's waiting callers.
pub(super) struct Waiting<'a> {
    shared: &'a Shared,
    deadline: Instant,
    _places: SemaphorePermit<'a>,
}

impl Wait {
    /// None if the caller does not want to wait.
    pub fn begin<'a>(&self, shared: &'a Shared, jobs: usize) -> Result<Option<Waiting<'a>>> {
        let Some(Period(wait)) = self.wait else { return Ok(None) };
        if wait > LONGEST_WAIT {
            return Err(Error::invalid(format!("`wait` is past the limit of {}", Period(LONGEST_WAIT))));
        }
        let places = shared.waits.try_acquire_many(jobs as u32);
        let places = places.map_err(|_| Error::new(Code::Busy, "this node waits for as many jobs as it can"))?;
        Ok(Some(Waiting { shared, deadline: Instant::now() + wait, _places: places }))
    }
}

impl Waiting<'_> {
    /// None if the time runs out or the node stops first.
    pub async fn on<T>(&self, future: impl Future<Output = T>) -> Option<T> {
        self.shared.stopping.run_until_cancelled(tokio::time::timeout_at(self.deadline, future)).await?.ok()
    }
}

/// A whole body, which counts against the node's bound for as long as it is kept.
pub(super) struct Body {
    pub bytes: Vec<u8>,
    _room: Option<OwnedSemaphorePermit>,
}

impl FromRequest<Arc<Shared>> for Body {
    type Rejection = Error;

    async fn from_request(request: Request, shared: &Arc<Shared>) -> Result<Self> {
        Self::read(request, shared, shared.max_body).await
    }
}

impl Body {
    pub async fn read(request: Request, shared: &Shared, limit: usize) -> Result<Self> {
        let too_large = || Error::new(Code::TooLarge, format!("the body is past the limit of {limit} bytes"));
        let (mut body, mut bytes, mut room) = (request.into_body(), Vec::new(), None::<OwnedSemaphorePermit>);
        let read = async {
            while bytes.len() as u64 + body.size_hint().lower() <= limit as u64 {
                let Some(frame) = body.frame().await else { return Ok(()) };
                let frame = frame.map_err(|error| Error::invalid(format!("the body broke off: {error}")))?;
                let data = frame.into_data().unwrap_or_default();
                let more = shared.bodies.clone().try_acquire_many_owned(data.len() as u32);
                let more =
                    more.map_err(|_| Error::new(Code::Busy, "this node holds as many large bodies as it can"))?;
                match &mut room {
                    Some(room) => room.merge(more),
                    None => room = Some(more),
                }
                bytes.extend_from_slice(&data);
            }
            Err(too_large())
        };
        let too_slow = |_| Error::new(Code::TooSlow, format!("the body took longer than {}", Period(PATIENCE)));
        tokio::time::timeout(PATIENCE, read).await.map_err(too_slow)??;
        Ok(Self { bytes, _room: room })
    }

    pub fn text(&self) -> Result<&str> {
        let text =
            str::from_utf8(&self.bytes).map_err(|error| Error::invalid(format!("the body is not UTF-8: {error}")));
        Ok(text?.trim_start_matches('\u{feff}'))
    }

    /// Reads a JSON object.
    pub fn object<T: DeserializeOwned>(&self) -> Result<T> {
        let refuse = |why: String| Error::invalid(with_suggestion(&why));
        // serde would take an array's elements for the fields, in order.
        let object: serde_json::Map<_, _> =
            serde_json::from_str(self.text()?).map_err(|error| refuse(error.to_string()))?;
        T::deserialize(object).map_err(|error| refuse(error.to_string()))
    }
}
