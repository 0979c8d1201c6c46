//! Reads the stack of QuickJS-NG 0.18, as quickjs-wasi builds it. The offsets are those of the structures in quickjs.c,
//! with 32-bit pointers and 64-bit values.

use std::collections::HashSet;
use std::iter::successors;

use serde::Deserialize;
use thallo_core::job::Frame;

use super::guest_memory::{GuestMemory, bounded};
use crate::capability::{StackFrame, Whose};
use crate::sandbox::engine::MAX_FRAMES;

// JSRuntime
const ATOMS: u32 = 568;
const GC_OBJECTS: u32 = 596;
const CURRENT_FRAME: u32 = 660;
// JSStackFrame, which starts with the address of its caller's
const FRAME_FUNCTION: u32 = 8;
const FRAME_INSTRUCTION: u32 = 28;
// JSObject
const OBJECT_CLASS: u32 = 10;
const OBJECT_DATA: u32 = 24;
// JSFunctionBytecode
const CODE_INSTRUCTIONS: u32 = 12;
const CODE_NAME: u32 = 20;
const CODE_LINE: u32 = 60;
const CODE_COLUMN: u32 = 64;
const CODE_POSITIONS_LENGTH: u32 = 72;
const CODE_POSITIONS: u32 = 76;
// JSString
const TEXT_DATA: u32 = 24;
// JSAsyncFunctionData
const ASYNC_RESOLVE: u32 = 8;
const ASYNC_IS_ACTIVE: u32 = 24;
const ASYNC_FRAME: u32 = 48;
// JSPromiseData and JSPromiseReactionData
const PROMISE_FIRST_REACTION: u32 = 8;
const REACTION_RESOLVE: u32 = 8;
const REACTION_HANDLER: u32 = 24;
/// The kind of a collected object is in the allocator's header, this many bytes before it.
const GC_KIND_BEFORE: u32 = 5;
const GC_KIND_ASYNC_FUNCTION: u8 = 4;

const OBJECT_TAG: u32 = u32::MAX;
const BYTECODE_CLASSES: [u16; 4] = [13, 17, ASYNC_FUNCTION, 59];
const PROMISE: u16 = 52;
const PROMISE_RESOLVE: u16 = 53;
const ASYNC_FUNCTION: u16 = 55;
const ASYNC_FUNCTION_RESOLVE: u16 = 56;

/// How many of the newest objects are searched for functions that await something.
const MAX_SEARCHED_OBJECTS: usize = 1_000_000;
const MAX_POSITIONS_LENGTH: u32 = 1 << 20;
/// These two pack positions as the SDK's src/engine/places.js does.
const ORIGIN_LINES: u32 = 1 << 18;
const PLACE_COLUMNS: u32 = 1 << 12;

#[derive(Deserialize)]
pub(super) struct QuickJs {
    /// The address of the `JSRuntime`.
    runtime: u32,
    /// The address and the size of the table that maps places in the bundle to `files` and their lines.
    origins: (u32, u32),
    files: Vec<String>,
}

impl QuickJs {
    pub fn stack(&self, memory: GuestMemory) -> Vec<StackFrame> {
        let running = successors(memory.pointer(self.runtime, CURRENT_FRAME), |frame| memory.pointer(*frame, 0));
        let running: Vec<_> = running.take(MAX_FRAMES).collect();
        let describe_all = |frames: Vec<u32>| frames.into_iter().filter_map(|frame| self.describe(memory, frame));
        // A function that has awaited something is resumed by the event loop. Its callers are those that await it.
        let is_async = |frame: &u32| class_data(memory, *frame, FRAME_FUNCTION, ASYNC_FUNCTION).is_some();
        let resumed = running.iter().rposition(is_async);
        let mut frames = running[..resumed.map_or(running.len(), |at| at + 1)].to_vec();
        let callers =
            resumed.and_then(|at| running[at].checked_sub(ASYNC_FRAME)).map(|it| await_chain(memory, it).skip(1));
        frames.extend(callers.into_iter().flatten().filter_map(|function| function.checked_add(ASYNC_FRAME)));
        let mut stack: Vec<_> = describe_all(frames).collect();
        if stack.iter().all(|frame| frame.whose != Whose::Project) {
            stack.extend(describe_all(self.awaiting_frames(memory, &running)));
        }
        stack
    }

    /// The frames of all functions that await something. Each is followed by those that await it, and the newest come first.
    fn awaiting_frames(&self, memory: GuestMemory, running: &[u32]) -> Vec<u32> {
        let list = self.runtime.wrapping_add(GC_OBJECTS);
        let newest_first = successors(memory.pointer(list, 0), |object| memory.pointer(*object, 0));
        let is_awaiting = |object: &u32| {
            memory.u8(object.wrapping_sub(GC_KIND_BEFORE), 0).is_some_and(|kind| kind & 0x7f == GC_KIND_ASYNC_FUNCTION)
                && memory.u8(*object, ASYNC_IS_ACTIVE) == Some(1)
        };
        let objects = newest_first.take_while(|object| *object != list).take(MAX_SEARCHED_OBJECTS);
        let awaiting: Vec<_> = objects.filter(is_awaiting).take(16 * MAX_FRAMES).collect();
        let callers: HashSet<_> =
            awaiting.iter().filter_map(|function| await_chain(memory, *function).nth(1)).collect();
        let innermost = awaiting.iter().filter(|function| !callers.contains(function));
        // Branches that run side by side are often at the same place, which is then shown once.
        let mut seen = HashSet::new();
        let frames =
            innermost.flat_map(|function| await_chain(memory, *function)).filter_map(|it| it.checked_add(ASYNC_FRAME));
        let is_new = |frame: &u32| !running.contains(frame) && seen.insert(memory.u32(*frame, FRAME_INSTRUCTION));
        frames.filter(is_new).take(MAX_FRAMES).collect()
    }

    /// Gives none for a built-in function.
    fn describe(&self, memory: GuestMemory, frame: u32) -> Option<StackFrame> {
        let code = BYTECODE_CLASSES.iter().find_map(|class| class_data(memory, frame, FRAME_FUNCTION, *class))?;
        // The frame has the instruction after its latest call, or none if it has made no call yet.
        let after_call = memory.pointer(frame, FRAME_INSTRUCTION).zip(memory.pointer(code, CODE_INSTRUCTIONS));
        let instruction = after_call.and_then(|(next, first)| next.checked_sub(first)?.checked_sub(1));
        let (file, line) = self.origin(memory, position(memory, code, instruction)?)?;
        let whose = match file {
            _ if file.is_empty() || file.starts_with("thallo:") => Whose::Runtime,
            _ if file.starts_with("node_modules/") => Whose::Library,
            _ => Whose::Project,
        };
        let name = memory.u32(code, CODE_NAME).and_then(|atom| self.atom(memory, atom)).filter(|name| !name.is_empty());
        let function = name.unwrap_or_else(|| "<anonymous>".into());
        Some(StackFrame { whose, frame: Frame { function, file: Some(bounded(file)), line: Some(line) } })
    }

    fn atom(&self, memory: GuestMemory, atom: u32) -> Option<String> {
        let text = memory.pointer(memory.pointer(self.runtime, ATOMS)?, atom.checked_mul(4).filter(|_| atom != 0)?)?;
        let head = memory.u32(text, 0)?;
        memory.text(text, TEXT_DATA, head & !(1 << 31), 1 + (head >> 31))
    }

    /// The file and the line that a place in the bundle was made from.
    fn origin(&self, memory: GuestMemory, (line, column): (u32, u32)) -> Option<(&str, u32)> {
        let place = line.checked_mul(PLACE_COLUMNS)? + column.min(PLACE_COLUMNS - 1);
        let (rows, _) = memory.bytes(self.origins.0, 0, self.origins.1)?.as_chunks::<4>().0.as_chunks::<2>();
        let [_, origin] =
            rows.get(rows.partition_point(|[from, _]| u32::from_le_bytes(*from) <= place).checked_sub(1)?)?;
        let origin = u32::from_le_bytes(*origin);
        Some((self.files.get((origin / ORIGIN_LINES) as usize)?, origin % ORIGIN_LINES))
    }
}

/// The data of the object that is the value at `offset` in `address`, if the value is an object of that class.
fn class_data(memory: GuestMemory, address: u32, offset: u32, class: u16) -> Option<u32> {
    let object = memory.pointer(address, offset).filter(|_| memory.u32(address, offset + 4) == Some(OBJECT_TAG))?;
    memory.pointer(object, OBJECT_DATA).filter(|_| memory.u16(object, OBJECT_CLASS) == Some(class))
}

/// An async function, the one that awaits it, and so on.
fn await_chain(memory: GuestMemory, function: u32) -> impl Iterator<Item = u32> {
    successors(Some(function), move |function| {
        // Each `then` on the way passes the result on to a further promise.
        let first_reaction = |holder: u32, resolve: u32| {
            let promise = class_data(memory, class_data(memory, holder, resolve, PROMISE_RESOLVE)?, 0, PROMISE)?;
            memory.pointer(promise, PROMISE_FIRST_REACTION).filter(|first| *first != promise.wrapping_add(4))
        };
        let reactions = successors(first_reaction(*function, ASYNC_RESOLVE), |reaction| {
            first_reaction(*reaction, REACTION_RESOLVE)
        });
        reactions.take(16).find_map(|reaction| class_data(memory, reaction, REACTION_HANDLER, ASYNC_FUNCTION_RESOLVE))
    })
    .take(MAX_FRAMES)
}

/// The line and the column of an instruction in the bundle. With no instruction, it is where the function starts.
fn position(memory: GuestMemory, code: u32, instruction: Option<u32>) -> Option<(u32, u32)> {
    let mut position = (memory.u32(code, CODE_LINE)?, memory.u32(code, CODE_COLUMN)?);
    let length = memory.u32(code, CODE_POSITIONS_LENGTH)?.min(MAX_POSITIONS_LENGTH);
    let table = memory.bytes(memory.u32(code, CODE_POSITIONS)?, 0, length).unwrap_or_default();
    let (mut table, mut reached) = (wasmparser::BinaryReader::new(table, 0), 0_u32);
    let signed = |number: u32| (number >> 1) as i32 ^ -((number & 1) as i32);
    while let (Some(instruction), Ok(step)) = (instruction, table.read_u8()) {
        // One byte holds a small step in both instructions and lines. After a 0, each has a number of its own.
        let (instructions, lines) = match step.checked_sub(1) {
            Some(step) => (u32::from(step / 5), i32::from(step % 5) - 1),
            None => (table.read_var_u32().ok()?, signed(table.read_var_u32().ok()?)),
        };
        let columns = signed(table.read_var_u32().ok()?);
        reached = reached.checked_add(instructions)?;
        if reached > instruction {
            break;
        }
        position = (position.0.checked_add_signed(lines)?, position.1.checked_add_signed(columns)?);
    }
    Some(position)
}
