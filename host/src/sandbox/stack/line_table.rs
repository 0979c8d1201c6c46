//! Which functions, files and lines each instruction comes from.
//!
//! The table is made from the file's DWARF in the compiler's process, since damaged DWARF can take any amount of memory
//! and stack to read.

use std::collections::HashMap;

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use thallo_core::job::Frame;
use wasmparser::{KnownCustom, Name, Parser, Payload, TypeRef};

use super::guest_memory::bounded;

/// A larger table is not kept, and stacks then have only the names of functions.
const MAX_ENCODED: usize = 64 << 20;
const LINES_SECTION: &str = ".debug_line";

/// The order of the fields is part of the cache's format.
#[derive(Default, Serialize, Deserialize)]
pub struct LineTable {
    /// The name of the core module that the table describes.
    module: Option<String>,
    /// Where each function starts in the code section, by its index.
    function_starts: Vec<u32>,
    /// An offset in the code section, and the innermost call of all code from there to the next row.
    rows: Vec<(u32, Option<u32>)>,
    calls: Vec<InlinedCall>,
    texts: Vec<String>,
}

/// `function` and `file` are indices of texts, and `caller` that of the call which it was inlined into.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct InlinedCall {
    function: Option<u32>,
    file: Option<u32>,
    line: Option<u32>,
    caller: Option<u32>,
}

/// The parts of a core module that the table is made from.
#[derive(Default)]
struct ModuleParts<'a> {
    name: Option<String>,
    function_starts: Vec<u32>,
    code: std::ops::Range<usize>,
    dwarf: HashMap<&'a str, &'a [u8]>,
}

impl LineTable {
    pub fn is_possible_for(wasm: &[u8]) -> bool {
        let is_lines = |payload| matches!(payload, Payload::CustomSection(section) if section.name() == LINES_SECTION);
        Parser::new(0).parse_all(wasm).map_while(Result::ok).any(is_lines)
    }

    /// Makes the encoded table of the first module in `wasm` that has DWARF.
    pub fn build(wasm: &[u8]) -> anyhow::Result<Vec<u8>> {
        let ModuleParts { name, function_starts, code, dwarf } = find_module(wasm)?;
        let section = |id: gimli::SectionId| {
            gimli::Result::Ok(gimli::EndianSlice::new(dwarf.get(id.name()).unwrap_or(&&[][..]), gimli::LittleEndian))
        };
        let context = addr2line::Context::from_dwarf(gimli::Dwarf::load(section)?)?;
        let ranges = context.find_location_range(0, code.len() as u64)?;
        let mut offsets: Vec<u64> =
            ranges.flat_map(|(start, length, _)| [start, start.saturating_add(length)]).collect();
        offsets.extend(function_starts.iter().map(|start| u64::from(*start)));
        offsets.sort_unstable();
        offsets.dedup();

        let (mut rows, mut calls, mut texts) = (Vec::new(), IndexSet::new(), IndexSet::new());
        let mut intern = |text: &str| texts.insert_full(bounded(text)).0 as u32;
        // The start of a loop, where a guest is interrupted, often has no line. It gets that of the code after it.
        let mut next_lines = HashMap::new();
        for offset in offsets.into_iter().rev().filter(|offset| *offset < code.len() as u64) {
            let unit = context.find_dwarf_and_unit(offset).skip_all_loads();
            let project = unit.and_then(|unit| unit.comp_dir?.to_string().ok()).unwrap_or_default();
            let (mut found, mut inlined) = (context.find_frames(offset).skip_all_loads()?, Vec::new());
            while let Some(addr2line::Frame { function, location, .. }) = found.next()? {
                let function = function.and_then(|name| Some(intern(&name.demangle().ok()?)));
                let file = location.as_ref().and_then(|it| Some(intern(shorten_path(it.file?, project))));
                let next_line = next_lines.entry((function, file)).or_default();
                *next_line = location.and_then(|it| it.line).or(*next_line);
                inlined.push(InlinedCall { function, file, line: *next_line, caller: None });
            }
            let link = |caller, call| Some(calls.insert_full(InlinedCall { caller, ..call }).0 as u32);
            rows.push((offset as u32, inlined.into_iter().rev().fold(None, link)));
        }
        rows.reverse();
        rows.dedup_by_key(|(_, call)| *call);
        let table =
            Self { module: name, function_starts, rows, calls: Vec::from_iter(calls), texts: Vec::from_iter(texts) };
        let encoded = bincode::serde::encode_to_vec(table, bincode::config::standard())?;
        anyhow::ensure!(encoded.len() <= MAX_ENCODED, "its table of lines is past the limit of 64 MiB");
        Ok(encoded)
    }

    /// Reads what [`build`](Self::build) gave.
    pub fn decode(encoded: &[u8]) -> Option<Self> {
        bincode::serde::decode_from_slice(encoded, bincode::config::standard()).ok().map(|(table, _)| table)
    }

    /// The frames that one frame of the engine stands for: the functions that were inlined, and last its own.
    pub(super) fn frames(&self, frame: &wasmtime::FrameInfo) -> Vec<Frame> {
        let innermost = || {
            let start = self
                .function_starts
                .get(frame.func_index() as usize)
                .filter(|_| frame.module().name() == self.module.as_deref())?;
            let offset = *start as usize + frame.func_offset()?;
            self.rows.get(self.rows.partition_point(|(from, _)| *from as usize <= offset).checked_sub(1)?)?.1
        };
        let call = |index: Option<u32>| self.calls.get(index? as usize);
        let text = |index: Option<u32>| self.texts.get(index? as usize).cloned();
        let calls = std::iter::successors(call(innermost()), |inner| call(inner.caller));
        calls
            .map(|it| Frame { function: text(it.function).unwrap_or_default(), file: text(it.file), line: it.line })
            .collect()
    }
}

fn find_module(wasm: &[u8]) -> anyhow::Result<ModuleParts<'_>> {
    let mut module = ModuleParts::default();
    for payload in Parser::new(0).parse_all(wasm) {
        match payload? {
            Payload::Version { .. } => module = ModuleParts::default(),
            Payload::ImportSection(imports) => {
                let functions = imports.into_imports().flatten().filter(|import| matches!(import.ty, TypeRef::Func(_)));
                module.function_starts = vec![0; functions.count()];
            }
            Payload::CodeSectionStart { range, .. } => module.code = range,
            Payload::CodeSectionEntry(body) => {
                module.function_starts.push((body.range().start - module.code.start) as u32)
            }
            Payload::CustomSection(section) => match section.as_known() {
                KnownCustom::Name(names) => {
                    module.name = names.flatten().find_map(|name| match name {
                        Name::Module { name, .. } => Some(name.to_owned()),
                        _ => None,
                    });
                }
                _ => _ = module.dwarf.insert(section.name(), section.data()),
            },
            Payload::End(_) if module.dwarf.contains_key(LINES_SECTION) => return Ok(module),
            _ => {}
        }
    }
    anyhow::bail!("it has no DWARF")
}

/// Leaves out the folders of the machine that built the plugin. A file of Rust's own library starts with `library/`, and
/// one of another crate with that crate's name and version.
fn shorten_path<'a>(path: &'a str, project: &str) -> &'a str {
    let after_folder_in = |parent: &str| Some(path.split_once(parent)?.1.split_once('/')?.1);
    let in_library = path.find("/library/").filter(|_| path.starts_with("/rustc/") || path.contains("/rustlib/"));
    let in_project = || path.strip_prefix(project).filter(|_| !project.is_empty())?.strip_prefix('/');
    in_library
        .map(|at| &path[at + 1..])
        .or_else(|| after_folder_in("/registry/src/").or_else(|| after_folder_in("/git/checkouts/")))
        .or_else(in_project)
        .unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_loses_the_folders_of_the_machine_that_built_it() {
        for (path, short) in [
            ("/home/a/shop/src/library/lib.rs", "src/library/lib.rs"),
            ("/rustc/59807616e/library/core/src/option.rs", "library/core/src/option.rs"),
            ("/home/a/.rustup/toolchains/x/lib/rustlib/src/rust/library/std/src/rt.rs", "library/std/src/rt.rs"),
            ("/home/a/.cargo/registry/src/mirror-1949/serde-1.0.1/src/de.rs", "serde-1.0.1/src/de.rs"),
            ("/home/a/shopping/lib.rs", "/home/a/shopping/lib.rs"),
        ] {
            assert_eq!(shorten_path(path, "/home/a/shop"), short);
        }
    }
}
