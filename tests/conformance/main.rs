//! What every store must do. `cargo test -p thallo-queue sqlite::` runs one store's cases.

/// Runs each case, an `async fn(Shard)`, on a fresh store of each kind.
macro_rules! on_both_stores {
    ($($case:ident),* $(,)?) => {
        on_both_stores!(@on sqlite $($case)*);
        on_both_stores!(@on redis $($case)*);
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

mod harness;
#[path = "../support/redis.rs"]
mod redis_server;

mod amend;
mod blobs;
mod claim;
mod differential;
mod enqueue;
mod feed;
mod fencing;
mod follow_ups;
mod followers;
mod formats;
mod groups;
mod members;
mod pace;
mod redis_only;
mod retention;
mod sqlite_only;
mod state;
mod steps;
mod time;
mod unique;
