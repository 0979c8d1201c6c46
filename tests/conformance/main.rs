//! What every store must do. `cargo test -p thallo-core --all-features sqlite::` runs one store's cases.

/// Runs each case, an `async fn(Shard)`, on a fresh store of each kind.
macro_rules! on_every_store {
    ($($case:ident),* $(,)?) => {
        on_every_store!(@on memory $($case)*);
        on_every_store!(@on sqlite $($case)*);
        on_every_store!(@on redis $($case)*);
        #[cfg(feature = "postgres")]
        on_every_store!(@on postgres $($case)*);
    };
    (@on $store:ident $($case:ident)*) => {
        mod $store {$(
            #[tokio::test]
            async fn $case() {
                super::$case(crate::harness::Shard::$store().await).await;
            }
        )*}
    };
}

#[path = "../support/database.rs"]
mod database;
mod harness;
#[path = "../support/pgbouncer.rs"]
mod pgbouncer;
#[path = "../support/postgres.rs"]
mod postgres;
#[cfg(feature = "postgres")]
#[path = "../support/proxy.rs"]
mod proxy;
#[path = "../support/redis.rs"]
mod redis_server;

use self::redis_server::free_port;

mod amend;
mod batching;
mod blobs;
mod calls;
mod claim;
mod debounce;
mod differential;
mod enqueue;
mod expiry;
mod fencing;
mod follow_ups;
mod formats;
mod groups;
mod ids;
mod members;
mod migration;
mod notifications;
#[cfg(feature = "postgres")]
mod postgres_only;
mod rate;
mod redis_only;
mod reservations;
mod retention;
mod schedules;
mod senders;
mod signals;
mod sqlite_only;
mod state;
mod steps;
mod tenants;
mod time;
mod transfer;
mod unique;
