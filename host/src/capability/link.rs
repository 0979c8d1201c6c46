//! Connects each interface that a guest imports to its implementation on [`Capabilities`].

use wasmtime::component::{HasSelf, Linker};

use super::{Capabilities, app, bindings};

/// This interface has only types, and no functions to implement.
impl bindings::thallo::plugin::errors::Host for Capabilities {}

/// Defines the world's imports.
pub fn link<T: Send>(linker: &mut Linker<T>, get: fn(&mut T) -> &mut Capabilities) -> wasmtime::Result<()> {
    use bindings::thallo::plugin as world;
    type Data = HasSelf<Capabilities>;
    world::job::add_to_linker::<T, Data>(linker, get)?;
    world::progress::add_to_linker::<T, Data>(linker, get)?;
    world::log::add_to_linker::<T, Data>(linker, get)?;
    world::errors::add_to_linker::<T, Data>(linker, get)?;
    world::env::add_to_linker::<T, Data>(linker, get)?;
    world::secrets::add_to_linker::<T, Data>(linker, get)?;
    world::http::add_to_linker::<T, Data>(linker, get)?;
    world::sql::add_to_linker::<T, Data>(linker, get)?;
    world::redis::add_to_linker::<T, Data>(linker, get)?;
    world::instance::add_to_linker::<T, Data>(linker, get)?;
    world::poll::add_to_linker::<T, Data>(linker, get)?;
    world::streams::add_to_linker::<T, Data>(linker, get)?;
    world::calls::add_to_linker::<T, Data>(linker, get)?;
    world::codecs::add_to_linker::<T, Data>(linker, get)?;
    world::clock::add_to_linker::<T, Data>(linker, get)?;
    world::follow_ups::add_to_linker::<T, Data>(linker, get)?;
    world::state::add_to_linker::<T, Data>(linker, get)?;
    world::steps::add_to_linker::<T, Data>(linker, get)?;
    world::workflow::add_to_linker::<T, Data>(linker, get)?;
    world::tenant::add_to_linker::<T, Data>(linker, get)?;
    world::batch::add_to_linker::<T, Data>(linker, get)?;
    world::signals::add_to_linker::<T, Data>(linker, get)?;
    world::children::add_to_linker::<T, Data>(linker, get)?;
    world::sql_once::add_to_linker::<T, Data>(linker, get)?;
    app::bindings::thallo::app::delivery::add_to_linker::<T, Data>(linker, get)?;
    world::crash::add_to_linker::<T, Data>(linker, get)
}
