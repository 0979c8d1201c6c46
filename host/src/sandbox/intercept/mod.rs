//! Stands in for the imports in which a guest can wait, and for those whose answers a recording holds.

mod answer;
mod describe;
mod imports;
mod streams;
mod waiting;
mod wasi;

use wasmtime::component::Linker;

use super::guest::Guest;

/// Replaces those imports, so call this after all have been added to the linkers.
pub fn link(components: &mut Linker<Guest>, modules: &mut wasmtime::Linker<Guest>) -> wasmtime::Result<()> {
    components.allow_shadowing(true);
    imports::link(components)?;
    streams::link(components)?;
    wasi::link(components, modules)
}
