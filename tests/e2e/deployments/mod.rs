//! Redis as people deploy it: credentials, TLS, sockets, replicas, Sentinel, Cluster and several shards.

mod access;
mod load;
mod redis_cluster;
mod replicas;
mod sentinel;
mod servers;
mod shards;
mod tls;
