//! A transaction's copies of tenants' rows. `tenants.rs` works on them.

use foldhash::HashMap;

use super::cache::Cache;
use super::{HeldTenant, TenantRow};
use crate::store::request::TenantKey;

/// The tenants that a transaction has read.
#[derive(Default)]
pub(super) struct TenantCache {
    pub loaded: HashMap<TenantKey, Loaded>,
    /// Those that `place_tenants` has yet to see. They join the ring in this order.
    pub marked: Vec<TenantKey>,
    pub held: Cache<HeldTenant>,
}

pub(super) struct Loaded {
    pub row: TenantRow,
    pub stored: Option<TenantRow>,
    /// The row as it was when the queue's totals last counted it.
    pub counted: TenantRow,
    pub is_marked: bool,
}
