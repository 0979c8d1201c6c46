//! Runs the manual's Rust snippets as they are printed.

#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/effects.md")]
#[doc = include_str!("../../docs/plugins.md")]
#[doc = include_str!("../../docs/producers.md")]
#[cfg(doctest)]
struct Manual;
