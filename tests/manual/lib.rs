//! Runs the manual's Rust snippets as they are printed, today and in each release.

#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/guides/effects.md")]
#[doc = include_str!("../../docs/reference/plugins.md")]
#[doc = include_str!("../../docs/guides/producers.md")]
#[doc = include_str!("../../docs/reference/rust.md")]
#[doc = include_str!("../../docs/guides/testing-handlers.md")]
#[doc = include_str!("../../docs/guides/tenants.md")]
#[doc = include_str!("../../docs/reference/flow-control.md")]
#[cfg(doctest)]
struct Manual;

#[doc = include_str!("../fixtures/manual-0.1.0/README.md")]
#[doc = include_str!("../fixtures/manual-0.1.0/effects.md")]
#[doc = include_str!("../fixtures/manual-0.1.0/plugins.md")]
#[doc = include_str!("../fixtures/manual-0.1.0/producers.md")]
#[cfg(doctest)]
struct Released;
