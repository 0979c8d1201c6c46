//! What a seed says about a shard. A seed is a Sentinel, or a node of a Redis Cluster, that is asked for the primary.

use super::dial::Host;

#[derive(Clone)]
pub(super) struct SeedReply {
    pub primary: Host,
    pub promotable: Promotable,
    /// The other seeds that this one knows.
    pub peers: Vec<Host>,
}

/// Whether a replica could take the primary's place.
#[derive(Clone)]
pub(super) enum Promotable {
    Some,
    None,
    /// The seed cannot tell, for this reason.
    Unknown(String),
}
