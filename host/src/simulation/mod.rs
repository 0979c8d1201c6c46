//! Runs the daemon's own `Protocol` and `Dispatcher` on several nodes, against the real state machine on in-memory
//! tables, in simulated time. A seed decides everything: the set-up, the jobs, the faults and every delay.

mod check;
mod clock;
mod cluster;
mod network;
mod node;
mod promise;
mod scenario;
mod shard;
mod signals;
mod tenants;
mod tests;
mod workers;
mod world;
