//! What is measured. Each workload drains a backlog of additions.

pub struct Workload {
    pub name: &'static str,
    /// More fields for Thallo's job N.
    pub fields: fn(u64) -> serde_json::Value,
    /// The end of `thallo.toml`, after the open table `[partition.default]`.
    pub configuration: &'static str,
    /// BullMQ runs at the best of these.
    pub bullmq_concurrency: &'static [u32],
}

pub const WORKLOADS: &[Workload] = &[Workload {
    name: "drain",
    fields: |_| serde_json::json!({}),
    configuration: "",
    bullmq_concurrency: &[10, 30, 100, 300, 1000],
}];
