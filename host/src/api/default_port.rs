//! Keeps two projects on one machine from sharing the default port.
//!
//! Only one node gets the port. If that node serves another store, this project's producers would put their jobs in
//! the wrong store. So each node identifies its store in a header of `/healthz`, and a node that finds the port taken
//! compares that header with its own.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::ensure;
use http::{HeaderName, HeaderValue};
use http_body_util::Empty;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use thallo_core::config::StoreConfig;

use crate::config::UsageError;

pub(super) const STORE_HEADER: HeaderName = HeaderName::from_static("thallo-store");
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

/// The value of the header. It is a digest of the store's identity, since anybody may call `/healthz`.
pub(super) fn store_header(store: &StoreConfig) -> HeaderValue {
    let digest = crate::sandbox::digest(store.identity().as_bytes());
    digest.short().try_into().expect("hexadecimal digits fit in a header")
}

/// Fails if a node of another store listens at `address`. Any other program is harmless: it takes no jobs.
pub(super) async fn refuse_other_store(address: SocketAddr, store: &StoreConfig) -> anyhow::Result<()> {
    let client = Client::builder(TokioExecutor::new()).build_http::<Empty<bytes::Bytes>>();
    let answer = tokio::time::timeout(PROBE_TIMEOUT, client.get(format!("http://{address}/healthz").parse()?)).await;
    // A listener that fails to answer, or sends no such header, is taken for another program.
    let theirs = answer.ok().and_then(Result::ok).and_then(|mut answer| answer.headers_mut().remove(STORE_HEADER));
    ensure!(
        theirs.is_none_or(|theirs| theirs == store_header(store)),
        UsageError(format!(
            "a node of another store has {address}, so jobs that are sent there would not reach {store}. \
             Give this node another address, or `off`, with `--listen` or `http.listen`"
        ))
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use tokio::sync::watch;

    use crate::api::Api;
    use crate::config::{Config, Listen, UsageError};

    #[tokio::test]
    async fn the_default_port_is_shared_only_with_a_node_of_the_same_store_or_of_a_spool() {
        let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let start = |store: &str| {
            let mut config = Config::default();
            (config.store, config.http.listen) = (store.into(), Listen::IfFree(address));
            config.is_on_spool = store.contains("spool");
            Api::start(watch::channel(Arc::new(config)).1)
        };
        let _first = start("sqlite:shop.db").await.unwrap().unwrap();
        assert!(start("sqlite:./shop.db").await.unwrap().is_none());
        let error = start("sqlite:blog.db").await.err().unwrap();
        assert!(error.is::<UsageError>() && error.to_string().contains("`--listen`"), "{error}");
        assert!(start("sqlite:spool.db").await.unwrap().is_none());
    }
}
