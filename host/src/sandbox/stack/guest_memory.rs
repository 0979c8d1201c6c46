//! Reads an interpreter's structures. The guest may have left anything there, so every read is checked, and whoever
//! follows pointers must bound their number.

/// A longer name is cut.
const MAX_TEXT_CHARS: u32 = 500;

/// Cuts a name that the plugin's file has chosen, before each frame gets a copy of it.
pub(super) fn bounded(name: &str) -> String {
    name.chars().take(MAX_TEXT_CHARS as usize).collect()
}

#[derive(Clone, Copy)]
pub(super) struct GuestMemory<'a>(pub &'a [u8]);

impl<'a> GuestMemory<'a> {
    /// The `length` bytes at `offset` in the structure at `address`. A null address has none.
    pub fn bytes(self, address: u32, offset: u32, length: u32) -> Option<&'a [u8]> {
        self.0.get(address as usize + offset as usize..)?.get(..length as usize).filter(|_| address != 0)
    }

    pub fn u8(self, address: u32, offset: u32) -> Option<u8> {
        self.bytes(address, offset, 1)?.first().copied()
    }

    pub fn u16(self, address: u32, offset: u32) -> Option<u16> {
        Some(u16::from_le_bytes(self.bytes(address, offset, 2)?.try_into().ok()?))
    }

    pub fn u32(self, address: u32, offset: u32) -> Option<u32> {
        Some(u32::from_le_bytes(self.bytes(address, offset, 4)?.try_into().ok()?))
    }

    /// Gives none for a null pointer.
    pub fn pointer(self, address: u32, offset: u32) -> Option<u32> {
        self.u32(address, offset).filter(|pointer| *pointer != 0)
    }

    /// Reads `length` characters of `width` bytes each, as both interpreters store their strings.
    pub fn text(self, address: u32, offset: u32, length: u32, width: u32) -> Option<String> {
        let bytes = self.bytes(address, offset, length.min(MAX_TEXT_CHARS) * width)?;
        let number = |unit: &[u8]| unit.iter().rev().fold(0, |number, byte| number << 8 | u32::from(*byte));
        let character = |unit| char::from_u32(number(unit)).unwrap_or(char::REPLACEMENT_CHARACTER);
        (width > 0).then(|| bytes.chunks(width as usize).map(character).collect())
    }
}
