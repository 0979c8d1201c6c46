//! `thallo:plugin/redis`: commands on the servers of the plugin's `redis` table.
//!
//! Each command has a connection to itself while it runs. From WATCH or MULTI until EXEC, a job keeps one connection.

mod connection;
mod server;
mod store_guard;
mod wire;

pub use self::server::{Server, Transactions};
use super::bindings::thallo::plugin::redis::{Host, Item};
use super::trace::end_span;
use super::{Capabilities, Error};

impl Host for Capabilities {
    async fn command(&mut self, server: String, words: Vec<Vec<u8>>) -> Result<Vec<Item>, Error> {
        self.run_command(server, words)?.await
    }
}

impl Capabilities {
    pub(super) fn run_command(
        &mut self,
        server: String,
        words: Vec<Vec<u8>>,
    ) -> Result<impl Future<Output = Result<Vec<Item>, Error>> + use<>, Error> {
        let (call, grants) = (self.running()?, self.grants.clone());
        if !grants.redis.contains_key(&server) {
            return Err(grants.deny(&format!("the Redis {server:?}"), "redis", &format!("{server} = \"redis://...\"")));
        }
        call.reach_outside();
        let unfinished = self.redis.entry(server.clone()).or_default().clone();
        let command = words.first().map_or_else(Default::default, |word| String::from_utf8_lossy(word));
        let span = call.database_span("redis", &server, &command);
        Ok(async move {
            let mut unfinished = unfinished.lock().await;
            let reply = call
                .gate
                .run_while_open(grants.redis[&server].command(&grants.connection_settings, &mut unfinished, &words))
                .await;
            end_span(span, reply).map_err(|error| error.about(&format!("Redis {server:?}")))
        })
    }
}
