//! A connection for a thread that blocks.
//!
//! It has a runtime of its own, which runs only while that thread waits for an answer. So the thread reads and writes
//! the socket itself, and a round trip wakes no other thread.

use std::ops::Deref;
use std::sync::Arc;

use tokio::runtime::{Builder, Runtime};

use super::link::Link;
use crate::config::Database;
use crate::{Error, Result};

pub(super) struct BlockingLink {
    link: Link,
    runtime: OwnRuntime,
}

/// Unlike a [`Runtime`], it may be dropped by async code. It is `None` only then.
struct OwnRuntime(Option<Runtime>);

impl OwnRuntime {
    fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.0.as_ref().expect("it has not been dropped").block_on(future)
    }
}

impl Drop for OwnRuntime {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl BlockingLink {
    pub fn connect(database: &Arc<Database>) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build();
        let runtime = OwnRuntime(Some(runtime.map_err(|error| Error::Unavailable(format!("{database}: {error}")))?));
        Ok(Self { link: runtime.block_on(Link::connect(database))?, runtime })
    }

    /// Waits for requests on this connection.
    pub fn wait<T>(&self, requests: impl Future<Output = T>) -> T {
        self.runtime.block_on(requests)
    }
}

impl Deref for BlockingLink {
    type Target = Link;

    fn deref(&self) -> &Link {
        &self.link
    }
}
