//! Signs plugin files and checks their signatures, in the format of WebAssembly's tool conventions. Keys are Ed25519.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context as _;
use thallo_core::cluster::Provenance;
use wasmparser::{BinaryReader, BinaryReaderError};
use wasmsign2::{KeyPair, Module, PublicKey, SecretKey, SignatureData};

use super::sections::Sections;
use crate::config::UsageError;

/// A commit is shown as it was recorded, so this bounds what a file can add to its node's reports.
const MAX_COMMIT_CHARS: usize = 80;
const MAX_KEY_ID_BYTES: usize = 12;
const HASH_BYTES: usize = 32;
const NOT_PUBLIC: &str = "it is not an Ed25519 public key in PEM, such as the NAME.pub of `thallo plugin keygen`";
const NOT_PRIVATE: &str =
    "it is not an Ed25519 private key in PEM with no passphrase, such as the NAME.key of `thallo plugin keygen`";

/// The keys of `loader.signers`, each with its file's stem as its name. With none, every file loads.
#[derive(Default)]
pub struct Signers(Vec<(String, PublicKey)>);

#[derive(Debug, thiserror::Error)]
pub enum SignatureError {
    #[error("it is not signed, and `loader.signers` asks for that: run `thallo plugin sign` on it")]
    Missing,
    #[error("its signature is damaged, or in a newer format")]
    Unreadable,
    #[error("its signature is from {0}, which is not in `loader.signers`")]
    UnknownKey(String),
    #[error("its signature by {0} does not match: the file has been changed or damaged since it was signed")]
    Mismatch(String),
}

impl Signers {
    pub fn read(files: &[PathBuf]) -> Result<Self, UsageError> {
        let read_one = |path: &PathBuf| -> anyhow::Result<_> {
            let key = PublicKey::from_pem(&read_pem(path)?).ok().context(NOT_PUBLIC)?;
            Ok((path.file_stem().unwrap_or_default().to_string_lossy().into_owned(), key.attach_default_key_id()))
        };
        let keys = files.iter().map(|path| {
            read_one(path).map_err(|error| UsageError(format!("`loader.signers`: {}: {error}", path.display())))
        });
        keys.collect::<Result<_, _>>().map(Self)
    }

    /// Checks the signature of `file` if there are signers, and says where the file comes from.
    pub(super) fn check(&self, file: &[u8], sections: &Sections) -> Result<Provenance, SignatureError> {
        let commit = sections.commit.map(|text| String::from_utf8_lossy(text).chars().take(MAX_COMMIT_CHARS).collect());
        let signer = if self.0.is_empty() {
            sections
                .signature
                .map(|signature| format!("{} (not checked)", describe_key(key_id(signature).ok().flatten())))
        } else {
            Some(self.verify(file, sections.signature.ok_or(SignatureError::Missing)?)?)
        };
        Ok(Provenance { signer, commit })
    }

    /// Gives the name of the signer.
    fn verify(&self, file: &[u8], signature: &[u8]) -> Result<String, SignatureError> {
        let id = key_id(signature)?;
        if let Some((name, _)) = self.0.iter().find(|(_, key)| key.verify(&mut &*file, None).is_ok()) {
            return Ok(name.clone());
        }
        Err(match self.0.iter().find(|(_, key)| key.key_id == id) {
            Some((name, _)) => SignatureError::Mismatch(name.clone()),
            None => SignatureError::UnknownKey(describe_key(id)),
        })
    }
}

/// The id of the key that a signature claims to be from. Other tools may leave it out.
fn key_id(signature: &[u8]) -> Result<Option<Vec<u8>>, SignatureError> {
    check_lengths(signature).map_err(|_| SignatureError::Unreadable)?;
    let data = SignatureData::deserialize(signature).map_err(|_| SignatureError::Unreadable)?;
    let first = data.signed_hashes_set.into_iter().flat_map(|hashes| hashes.signatures).next();
    first.map(|signature| signature.key_id).ok_or(SignatureError::Unreadable)
}

/// Fails if a part of the signature claims more bytes than there are. wasmsign2 would allocate them first, up to 4 GiB.
fn check_lengths(signature: &[u8]) -> Result<(), BinaryReaderError> {
    let mut reader = BinaryReader::new(signature, 0);
    // The version, the type of content and the hash function.
    reader.read_bytes(3)?;
    for _ in 0..reader.read_var_u32()? {
        let mut signed = reader.read_reader()?;
        for _ in 0..signed.read_var_u32()? {
            signed.read_bytes(HASH_BYTES)?;
        }
        for _ in 0..signed.read_var_u32()? {
            // The key's id, the algorithm, and the signature itself.
            let mut one = signed.read_reader()?;
            one.read_reader().and_then(|_| one.read_u8()).and_then(|_| one.read_reader())?;
        }
    }
    Ok(())
}

fn describe_key(id: Option<Vec<u8>>) -> String {
    let hex = |id: Vec<u8>| id.iter().take(MAX_KEY_ID_BYTES).map(|byte| format!("{byte:02x}")).collect::<String>();
    id.map_or_else(|| "a key with no id".into(), |id| format!("the key {}", hex(id)))
}

/// A private key.
pub struct SigningKey(SecretKey);

impl SigningKey {
    pub fn generate() -> Self {
        Self(KeyPair::generate().sk)
    }

    pub fn read(path: &Path) -> anyhow::Result<Self> {
        SecretKey::from_pem(&read_pem(path)?).ok().map(Self).context(NOT_PRIVATE)
    }

    pub fn private_pem(&self) -> String {
        self.0.to_pem()
    }

    pub fn public_pem(&self) -> String {
        self.public().to_pem()
    }

    /// How errors and `plugin versions` name the key where they do not know its file.
    pub fn description(&self) -> String {
        describe_key(self.public().key_id)
    }

    /// Gives `file` with this key's signature, in place of any other.
    pub fn sign(&self, file: &[u8]) -> anyhow::Result<Vec<u8>> {
        let module = Sections::split(file).ok().and_then(|_| Module::deserialize(&mut &*file).ok());
        let module = module.context("it is not a whole WebAssembly file")?;
        let mut signed = Vec::new();
        self.0.sign(module, self.public().key_id())?.serialize(&mut signed)?;
        Ok(signed)
    }

    fn public(&self) -> PublicKey {
        PublicKey { pk: self.0.sk.public_key(), key_id: None }.attach_default_key_id()
    }
}

fn read_pem(path: &Path) -> anyhow::Result<String> {
    Ok(fs::read_to_string(path)?.trim_start_matches('\u{feff}').to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(signers: &Signers, file: &[u8]) -> Result<Provenance, String> {
        let sections = Sections::split(file).map_err(|error| error.to_string())?;
        signers.check(file, &sections).map_err(|error| error.to_string())
    }

    #[test]
    fn a_signature_that_claims_gigabytes_is_refused_before_it_is_read() {
        assert!(check_lengths(&[1, 1, 1, 1, 0xff, 0xff, 0xff, 0xff, 0x0f]).is_err());
        assert!(check_lengths(&[1, 1, 1, 1, 8, 0, 1, 5, 0xff, 0xff, 0xff, 0xff, 0x0f]).is_err());
    }

    #[test]
    fn no_change_to_what_was_signed_passes() {
        let (key, mut file) = (SigningKey::generate(), wat::parse_str("(module (func (export \"f\")))").unwrap());
        super::super::sections::record_commit(&mut file, "abc");
        let (signers, signed) = (Signers(vec![("ci".into(), key.public())]), key.sign(&file).unwrap());
        assert_eq!(check(&signers, &signed), Ok(Provenance { signer: Some("ci".into()), commit: Some("abc".into()) }));
        let original = Sections::split(&signed).unwrap();
        for at in 0..signed.len() {
            let mut flipped = signed.clone();
            flipped[at] ^= 0x81;
            // The signature's own section has bytes that play no part in the check.
            if check(&signers, &flipped).is_ok() {
                let changed = Sections::split(&flipped).unwrap();
                assert_eq!((&changed.code, changed.commit), (&original.code, original.commit), "byte {at}");
            }
            assert!(check(&signers, &signed[..at]).is_err());
        }
    }
}
