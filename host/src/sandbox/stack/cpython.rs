//! Reads the stack of CPython 3.14. The interpreter starts its state with a table of its structures' offsets, which it
//! keeps for debuggers (`_Py_DebugOffsets`).

use std::iter::successors;
use std::sync::OnceLock;

use serde::Deserialize;
use thallo_core::job::Frame;

use super::guest_memory::GuestMemory;
use crate::capability::{StackFrame, Whose};
use crate::sandbox::engine::MAX_FRAMES;

/// The table's mark, which its version follows: 3.14 is 0x030e in the upper half of 32 bits.
const TABLE_MARK: &[u8] = b"xdebugpy";
const VERSION: u16 = 0x030e;
/// Frames with a higher `owner` belong to the interpreter itself, and run no code.
const LAST_CODE_OWNER: u8 = 2;
/// The `gi_frame_state` of a coroutine that awaits something.
const AWAITING: u8 = -1_i8 as u8;
/// A reference on a frame's stack has flags in its lowest bits.
const REFERENCE_FLAGS: u32 = 3;
const MAX_LINE_TABLE: u32 = 1 << 20;

/// The entries of the table, each of which has 64 bits.
#[derive(Clone, Copy)]
enum Offset {
    FirstInterpreter = 5,
    FirstThread = 9,
    CurrentFrame = 26,
    PreviousFrame = 32,
    FrameCode = 33,
    FrameInstruction = 34,
    FrameLocals = 35,
    FrameOwner = 36,
    FrameStackTop = 37,
    CodeFile = 40,
    CodeQualifiedName = 42,
    CodeLineTable = 43,
    CodeFirstLine = 44,
    CodeArgumentCount = 45,
    CodeInstructions = 48,
    ObjectType = 51,
    TypeName = 53,
    BytesLength = 75,
    BytesData = 76,
    TextState = 78,
    TextLength = 79,
    AsciiTextData = 80,
    CoroutineFrame = 85,
    CoroutineState = 86,
}

#[derive(Deserialize)]
pub(super) struct CPython {
    /// How the paths start of the project's files, and of those of its packages and the standard library.
    project: String,
    libraries: Vec<String>,
    /// Where the table is. It is in the same place in every instance.
    #[serde(skip)]
    table: OnceLock<Option<u32>>,
}

struct Reader<'a> {
    memory: GuestMemory<'a>,
    table: u32,
}

impl CPython {
    pub fn stack(&self, memory: GuestMemory) -> Vec<StackFrame> {
        let Some(table) = *self.table.get_or_init(|| find_table(memory)) else { return Vec::new() };
        let reader = Reader { memory, table };
        let (mut frames, mut shown_coroutine) = (Vec::new(), None);
        for frame in reader.running_frames().take(MAX_FRAMES) {
            // While an event loop waits, the coroutine that it runs is on no stack.
            if let Some(coroutine) = reader.awaiting_argument(frame).filter(|_| shown_coroutine.is_none()) {
                let awaiting: Vec<_> = reader.awaiting_frames(coroutine).take(MAX_FRAMES).collect();
                frames.extend(awaiting.into_iter().rev().filter_map(|frame| reader.describe(frame)));
                shown_coroutine = Some(coroutine);
            }
            frames.extend(reader.describe(frame));
        }
        frames.into_iter().map(|frame| self.classify(frame)).collect()
    }

    fn classify(&self, frame: Frame) -> StackFrame {
        let path = frame.file.as_deref().unwrap_or_default();
        let in_library = || self.libraries.iter().find_map(|folder| path.strip_prefix(folder));
        let (whose, file) = match (path.strip_prefix(&self.project), in_library()) {
            (Some(file), _) => (Whose::Project, file),
            // The event loop's own frames stand between any two of the project's.
            (_, Some(file)) if file.starts_with("asyncio/") || file == "selectors.py" => (Whose::Runtime, file),
            (_, Some(file)) => (Whose::Library, file),
            _ => (Whose::Runtime, path),
        };
        StackFrame { whose, frame: Frame { file: Some(file.into()), ..frame } }
    }
}

fn find_table(memory: GuestMemory) -> Option<u32> {
    let mut marks = memchr::memmem::find_iter(memory.0, TABLE_MARK).filter_map(|at| u32::try_from(at).ok());
    marks.find(|mark| memory.u16(*mark, TABLE_MARK.len() as u32 + 2) == Some(VERSION))
}

impl Reader<'_> {
    fn offset(&self, of: Offset) -> Option<u32> {
        self.memory.u32(self.table, 8 * of as u32)
    }

    fn number(&self, address: u32, field: Offset) -> Option<u32> {
        self.memory.u32(address, self.offset(field)?)
    }

    fn pointer(&self, address: u32, field: Offset) -> Option<u32> {
        self.memory.pointer(address, self.offset(field)?)
    }

    fn reference(&self, address: u32, offset: u32) -> Option<u32> {
        Some(self.memory.u32(address, offset)? & !REFERENCE_FLAGS)
    }

    fn running_frames(&self) -> impl Iterator<Item = u32> {
        let thread =
            self.pointer(self.table, Offset::FirstInterpreter).and_then(|it| self.pointer(it, Offset::FirstThread));
        successors(thread.and_then(|thread| self.pointer(thread, Offset::CurrentFrame)), |frame| {
            self.pointer(*frame, Offset::PreviousFrame)
        })
    }

    fn code(&self, frame: u32) -> Option<u32> {
        let runs_code = self.memory.u8(frame, self.offset(Offset::FrameOwner)?)? <= LAST_CODE_OWNER;
        self.reference(frame, self.offset(Offset::FrameCode)?).filter(|_| runs_code)
    }

    /// The coroutine that is one of the frame's first two arguments and awaits something, as in `asyncio.run(main())`.
    fn awaiting_argument(&self, frame: u32) -> Option<u32> {
        let (count, locals) =
            (self.number(self.code(frame)?, Offset::CodeArgumentCount)?, self.offset(Offset::FrameLocals)?);
        let mut arguments = (0..count.min(2)).filter_map(|index| self.reference(frame, locals.checked_add(4 * index)?));
        arguments.find(|object| self.awaiting_frame(*object).is_some())
    }

    /// The frame of `object`, if that is a coroutine which awaits something.
    fn awaiting_frame(&self, object: u32) -> Option<u32> {
        let name = self.pointer(self.pointer(object, Offset::ObjectType)?, Offset::TypeName)?;
        let is_awaiting = self.memory.bytes(name, 0, 10)? == b"coroutine\0"
            && self.memory.u8(object, self.offset(Offset::CoroutineState)?)? == AWAITING;
        object.checked_add(self.offset(Offset::CoroutineFrame)?).filter(|_| is_awaiting)
    }

    /// The frames of a coroutine and of those that it awaits, outermost first. Each has the next on top of its stack.
    fn awaiting_frames(&self, coroutine: u32) -> impl Iterator<Item = u32> {
        successors(self.awaiting_frame(coroutine), |frame| {
            self.awaiting_frame(self.reference(self.pointer(*frame, Offset::FrameStackTop)?.checked_sub(4)?, 0)?)
        })
    }

    fn describe(&self, frame: u32) -> Option<Frame> {
        let code = self.code(frame)?;
        let function = self.text(self.pointer(code, Offset::CodeQualifiedName)?)?;
        Some(Frame { function, file: self.text(self.pointer(code, Offset::CodeFile)?), line: self.line(frame, code) })
    }

    fn text(&self, object: u32) -> Option<String> {
        let state = self.number(object, Offset::TextState)?;
        let (width, is_ascii) = (state >> 2 & 7, state >> 6 & 1 == 1);
        // Any other text first has the address and the length of its copy in UTF-8.
        let data = self.offset(Offset::AsciiTextData)?.checked_add(if is_ascii { 0 } else { 8 })?;
        self.memory.text(object, data, self.number(object, Offset::TextLength)?, width)
    }

    fn line(&self, frame: u32, code: u32) -> Option<u32> {
        let first_instruction = code.checked_add(self.offset(Offset::CodeInstructions)?)?;
        let instruction = self.pointer(frame, Offset::FrameInstruction)?.checked_sub(first_instruction)? / 2;
        let table = self.pointer(code, Offset::CodeLineTable)?;
        let length = self.number(table, Offset::BytesLength)?.min(MAX_LINE_TABLE);
        let table = self.memory.bytes(table, self.offset(Offset::BytesData)?, length)?;
        line_of(table, self.number(code, Offset::CodeFirstLine)?, instruction)
    }
}

/// Looks an instruction up in a `co_linetable`. Each entry there starts with a byte whose top bit is set. That has the
/// entry's form in the next four bits, and in the last three how many instructions it covers.
fn line_of(table: &[u8], first_line: u32, instruction: u32) -> Option<u32> {
    let (mut line, mut covered) = (first_line, 0);
    for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
        let (head, rest) = entry.split_first()?;
        line = match head >> 3 & 15 {
            form @ 10..=12 => line.checked_add(u32::from(form) - 10)?,
            13 | 14 => line.checked_add_signed(signed_varint(rest))?,
            _ => line,
        };
        covered += u32::from(head & 7) + 1;
        if covered > instruction {
            return Some(line);
        }
    }
    None
}

/// Each byte has six bits of the number, lowest first, and 0x40 if more follow. The number's lowest bit is its sign.
fn signed_varint(bytes: &[u8]) -> i32 {
    let length = bytes.iter().take(4).take_while(|byte| *byte & 0x40 != 0).count() + 1;
    let number = bytes.iter().take(length).rev().fold(0, |number, byte| number << 6 | i32::from(byte & 0x3f));
    if number & 1 == 1 { -(number >> 1) } else { number >> 1 }
}
