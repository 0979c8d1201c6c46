//! Turns the engine's frames, or an interpreter's, into frames of the plugin's source.

use serde::Deserialize;
use thallo_core::job::Frame;
use wasmtime::{FrameInfo, WasmBacktrace};

use super::LineTable;
use super::cpython::CPython;
use super::guest_memory::{GuestMemory, bounded};
use super::quickjs::QuickJs;
use crate::capability::{StackFrame, Whose};
use crate::sandbox::engine::MAX_FRAMES;

/// How the functions start that only carry out a call, a panic or an allocation.
const RUNTIME_FUNCTIONS: [&str; 13] = [
    "core::",
    "std::",
    "alloc::",
    "wit_bindgen",
    "dlmalloc",
    "panic_abort::",
    "__rust",
    "__wasi",
    "_start",
    "__main_void",
    "__original_main",
    "runtime.",
    "abort",
];
/// The same for the files of Rust's own library, of the C library below it, and of the SDK.
const RUNTIME_FILES: [&str; 6] =
    ["library/", "/rust/deps/", "wasisdk:", "./libc-bottom-half/", "./libc-top-half/", ".thallo/sdk/"];
/// What is in the names of the SDK's traits' methods, and of the code that its macro writes.
const SDK_NAME_PARTS: [&str; 2] = [" as thallo_sdk::", "::_::TASKS::"];

/// What a plugin's file says about its source.
pub struct Symbols {
    lines: Option<LineTable>,
    interpreter: Option<Interpreter>,
}

/// The section `thallo:interpreter`, which the builds for Python and JavaScript write. Each name stands for one layout
/// of the interpreter's memory.
#[derive(Deserialize)]
enum Interpreter {
    #[serde(rename = "cpython-3.14")]
    CPython(CPython),
    #[serde(rename = "quickjs-ng-0.18")]
    QuickJs(QuickJs),
}

impl Symbols {
    /// An interpreter that this node does not know counts as none, since the plugin runs all the same.
    pub fn new(lines: Option<LineTable>, interpreter: Option<&[u8]>) -> Self {
        Self { lines, interpreter: interpreter.and_then(|json| serde_json::from_slice(json).ok()) }
    }

    pub fn has_interpreter(&self) -> bool {
        self.interpreter.is_some()
    }

    /// Reads the stack of a paused interpreter from its `memory`, innermost frame first. Compiled code has none there.
    pub fn interpreted_stack(&self, memory: &[u8]) -> Option<Vec<StackFrame>> {
        Some(match self.interpreter.as_ref()? {
            Interpreter::CPython(python) => python.stack(GuestMemory(memory)),
            Interpreter::QuickJs(js) => js.stack(GuestMemory(memory)),
        })
    }

    pub fn compiled_stack(&self, backtrace: &WasmBacktrace) -> Vec<StackFrame> {
        // The modules that join a component's parts have no names, or names from the tool that made them.
        let has_names = backtrace.frames().iter().any(|frame| frame.func_name().is_some());
        let is_glue = |frame: &FrameInfo| {
            frame.module().name().is_some_and(|name| name.starts_with("wit-component"))
                || has_names && frame.func_name().is_none()
        };
        let frames =
            backtrace.frames().iter().filter(|frame| !is_glue(frame)).flat_map(|frame| self.source_frames(frame));
        let mut stack: Vec<_> = frames
            .take(4 * MAX_FRAMES)
            .map(|frame| StackFrame { whose: whose(&frame, self.lines.is_some()), frame })
            .collect();
        // The SDK's macro writes this export, so its place is in the project's source.
        if let Some(export) = stack.last_mut().filter(|outermost| outermost.frame.function == "run") {
            export.whose = Whose::Runtime;
        }
        stack
    }

    fn source_frames(&self, frame: &FrameInfo) -> Vec<Frame> {
        let mut frames = self.lines.as_ref().map_or_else(Vec::new, |lines| lines.frames(frame));
        if frames.is_empty() {
            frames.push(Frame { function: String::new(), file: None, line: None });
        }
        for unnamed in frames.iter_mut().filter(|frame| frame.function.is_empty()) {
            unnamed.function = match frame.func_name() {
                Some(name) => bounded(&addr2line::demangle_auto(name.into(), None)),
                None => format!("<function {}, whose name was stripped>", frame.func_index()),
            };
        }
        frames
    }
}

fn whose(Frame { function, file, .. }: &Frame, has_lines: bool) -> Whose {
    let name = function.trim_start_matches(['<', '&']);
    let is_in_sdk = name.starts_with("thallo_sdk::") || SDK_NAME_PARTS.iter().any(|part| name.contains(part));
    // A file of a registry's crate starts with the crate's name and version, as in `serde-1.0.1/`.
    let is_in_crate = |file: &str| {
        file.split_once('/')
            .and_then(|(folder, _)| folder.rsplit_once('-'))
            .is_some_and(|(_, version)| version.contains('.'))
    };
    match file.as_deref() {
        _ if is_in_sdk => Whose::Runtime,
        // The project's own code has lines if any has.
        None if has_lines || RUNTIME_FUNCTIONS.iter().any(|start| name.starts_with(start)) => Whose::Runtime,
        Some(file) if RUNTIME_FILES.iter().any(|start| file.starts_with(start)) => Whose::Runtime,
        Some(file) if is_in_crate(file) => Whose::Library,
        _ => Whose::Project,
    }
}
