//! Tells the kinds of plugin file apart, and compiles them.

use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
};
use wasmparser::{Parser, Payload};
use wasmtime::Module;
use wasmtime::component::Component;
use wit_component::ComponentEncoder;

use super::LoadError;
use super::cache::CodeCache;
use super::sections::Sections;

/// A module that ends with a code section of more bytes than this is taken to be truncated, since compilers always emit
/// data or a custom section after so much code.
const MAX_TRAILING_CODE: u32 = 1 << 10;
/// Compiling takes several KiB for each function, however small. Python with its extensions has a few tens of thousands.
const MAX_FUNCTIONS: u64 = 250_000;

pub enum Compiled {
    /// A component of the world `thallo:plugin`.
    Handlers(Component),
    Preview1Command(Module),
    Preview2Command(Component),
}

pub fn split(file: &[u8]) -> Result<Sections<'_>, LoadError> {
    if !Parser::is_component(file) && !Parser::is_core_wasm(file) {
        return Err(LoadError::NotWasm);
    }
    Ok(Sections::split(file)?)
}

/// Compiles a plugin's code. This blocks, for seconds if the file is large and not in the cache.
pub fn compile(cache: &CodeCache, bytes: &[u8]) -> Result<Compiled, LoadError> {
    check_function_count(bytes)?;
    if Parser::is_component(bytes) {
        return component(cache, bytes);
    }
    let exports = exports(bytes)?;
    if exports.contains(&"tasks") && exports.contains(&"run") {
        component(cache, &wrap(bytes).map_err(LoadError::World)?)
    } else if exports.contains(&"_start") {
        // A command stays a module, since as a component it would lose its exit status.
        cache.module(bytes).map(Compiled::Preview1Command)
    } else {
        Err(LoadError::NoEntry)
    }
}

fn component(cache: &CodeCache, bytes: &[u8]) -> Result<Compiled, LoadError> {
    let component = cache.component(bytes)?;
    if component.get_export_index(None, "tasks").is_some() {
        Ok(Compiled::Handlers(component))
    } else if component.component_type().exports(component.engine()).any(|(name, _)| name.starts_with("wasi:cli/run@"))
    {
        Ok(Compiled::Preview2Command(component))
    } else {
        Err(LoadError::NoEntry)
    }
}

/// Counts the functions of all the modules in a file. It also finds a file that is cut off.
fn check_function_count(bytes: &[u8]) -> Result<(), LoadError> {
    let mut count = 0;
    for section in Parser::new(0).parse_all(bytes) {
        if let Payload::FunctionSection(functions) = section? {
            count += u64::from(functions.count());
        }
    }
    if count > MAX_FUNCTIONS { Err(LoadError::FunctionCount { count, max: MAX_FUNCTIONS }) } else { Ok(()) }
}

/// The names that a core module exports.
fn exports(module: &[u8]) -> Result<Vec<&str>, LoadError> {
    let mut names = Vec::new();
    for section in Parser::new(0).parse_all(module) {
        match section? {
            Payload::ExportSection(exports) => {
                names = exports.into_iter().map(|export| Ok(export?.name)).collect::<Result<_, LoadError>>()?;
            }
            // A module that is cut off here still validates, and would run with its constants all zero.
            Payload::CodeSectionStart { range, size, .. } if range.end == module.len() && size > MAX_TRAILING_CODE => {
                return Err(LoadError::Truncated);
            }
            _ => {}
        }
    }
    Ok(names)
}

/// Makes a component of a module that carries its world. The adapter is left out unless it is needed.
fn wrap(module: &[u8]) -> anyhow::Result<Vec<u8>> {
    ComponentEncoder::default()
        .module(module)?
        .adapter(WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER)?
        .encode()
}
