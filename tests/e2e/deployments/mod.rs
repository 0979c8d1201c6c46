//! Redis as people deploy it: credentials, TLS, sockets, replicas, Sentinel, Cluster and several shards.

mod access;
mod data_loss;
mod load;
mod memory;
mod redis_cluster;
mod replicas;
mod sentinel;
mod servers;
mod shards;
mod starting;
mod tls;
