//! `thallo:plugin/http`: a whole request in one call. The background calls and the streams share its client.

mod address;
mod body;
pub mod client;
mod connection;
mod encoded;
mod pool;
mod proxy;
mod redirects;
mod replay;
mod request;
mod rules;
mod secrets;
mod trace;
mod wasi;
mod wasi_replay;
mod wasi_requests;

pub use self::address::Resolver;
pub use self::body::ResponseBody;
pub use self::client::PLUGIN_HEADER;
pub use self::pool::{Clients, MAX_HEADERS};
pub use self::proxy::connector;
pub use self::request::{StreamedResponse, download, send_buffered};
pub use self::rules::may_allow;
pub use self::wasi_requests::WasiRequests;
use super::bindings::thallo::plugin::http::{Host, Request, Response};
use super::{Capabilities, Error};

impl Host for Capabilities {
    async fn send(&mut self, request: Request) -> Result<Response, Error> {
        send_buffered(self.grants.clone(), self.running()?, None, request).await
    }
}
