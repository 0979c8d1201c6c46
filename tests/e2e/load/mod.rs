//! Much work, or a full store, stays within bounds and loses nothing.

mod bulk;
mod disk;
mod producers;
mod results;

use serde_json::json;

use crate::harness::*;

fn site_with_probe(store: Store, configuration: &str) -> Site {
    let site = Site::new(store);
    site.configure(configuration);
    site.plugin("probe", "probe-wasip1");
    site
}

/// Writes a file of `count` copies of `job`.
fn write_jobs(site: &Site, name: &str, job: serde_json::Value, count: usize) {
    site.write(name, format!("{job}\n").repeat(count));
}
