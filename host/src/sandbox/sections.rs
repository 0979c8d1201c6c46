//! The custom sections of a plugin file that are for the node, and not for the compiler.

use std::borrow::Cow;

use wasmparser::{BinaryReader, BinaryReaderError};

/// The magic number and the version.
const HEADER_LENGTH: usize = 8;
const CUSTOM_SECTION: u8 = 0;
const SIGNATURE: &str = "signature";
/// The name under which other WebAssembly tools keep a commit too.
const COMMIT: &str = "revision";
const FILES: &str = "thallo:files";
const INTERPRETER: &str = "thallo:interpreter";

/// A plugin file, taken apart.
#[derive(Default)]
pub struct Sections<'a> {
    /// The file without the sections below. So a build that changes only those finds its compiled code in the cache.
    pub code: Cow<'a, [u8]>,
    pub signature: Option<&'a [u8]>,
    pub commit: Option<&'a [u8]>,
    pub files: Option<&'a [u8]>,
    pub interpreter: Option<&'a [u8]>,
}

impl<'a> Sections<'a> {
    /// Looks only at the outermost sections. The compiler checks the rest.
    pub fn split(file: &'a [u8]) -> Result<Self, BinaryReaderError> {
        let (mut sections, mut reader) = (Self::default(), BinaryReader::new(file, 0));
        let mut code = vec![reader.read_bytes(HEADER_LENGTH)?];
        while !reader.eof() {
            let start = reader.current_position();
            let (id, mut content) = (reader.read_u8()?, reader.read_reader()?);
            let field = match if id == CUSTOM_SECTION { content.read_unlimited_string()? } else { "" } {
                SIGNATURE if sections.signature.is_none() => &mut sections.signature,
                COMMIT => &mut sections.commit,
                FILES => &mut sections.files,
                INTERPRETER => &mut sections.interpreter,
                _ => {
                    code.push(&file[start..reader.current_position()]);
                    continue;
                }
            };
            *field = Some(content.read_bytes(content.bytes_remaining())?);
        }
        let is_whole = code.iter().map(|part| part.len()).sum::<usize>() == file.len();
        Ok(Self { code: if is_whole { file.into() } else { code.concat().into() }, ..sections })
    }
}

/// Adds the commit that a plugin was built from to the end of its file.
pub fn record_commit(file: &mut Vec<u8>, commit: &str) {
    let section = wasmsign2::Section::Custom(wasmsign2::CustomSection::new(COMMIT.into(), commit.into()));
    section.serialize(file).expect("a Vec takes any write");
}
