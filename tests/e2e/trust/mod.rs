//! Secrets that a guest never holds, signed plugins, scoped tokens and TLS.

mod secrets;
mod signatures;
mod tls;
mod tokens;

use serde_json::{Value, json};

use crate::harness::{Site, Store, assert_fails, until};

/// Fails unless `check` refuses `config` for `cause`, and does not show the secret `hunter2` in it.
#[track_caller]
fn assert_refused_without_secret(site: &Site, config: &str, cause: &str) {
    site.configure(config);
    let ran = site.run(&["check"]);
    assert_fails(&ran, 2, cause);
    assert!(!ran.stderr.contains("hunter2"), "{ran:?}");
}
