//! `thallo plugin keygen` and `thallo plugin sign`

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::Context as _;
use clap::Args;
use serde_json::json;

use super::file::write_atomically;
use crate::cli::output;
use crate::config::UsageError;
use crate::registry;
use crate::sandbox::{self, SigningKey};

#[derive(Args)]
pub struct Keygen {
    /// The two files' path, without an extension
    name: PathBuf,
}

impl Keygen {
    pub(in crate::cli) fn run(self, as_json: bool) -> anyhow::Result<()> {
        let [private, public] = ["key", "pub"].map(|extension| self.name.with_added_extension(extension));
        if let Some(taken) = [&private, &public].into_iter().find(|path| path.exists()) {
            return Err(UsageError(format!("{} is there already, and is left as it is", taken.display())).into());
        }
        let key = SigningKey::generate();
        create(&private, 0o600, &key.private_pem())?;
        create(&public, 0o644, &key.public_pem())?;
        let (private, public) = (private.to_string_lossy(), public.to_string_lossy());
        if as_json {
            return output::print_json(&json!({ "private_key": private, "public_key": public }));
        }
        let key = key.description();
        Ok(output::print(format_args!("Made {key}. Keep {private} secret, and name {public} in `loader.signers`."))?)
    }
}

fn create(path: &Path, mode: u32, text: &str) -> anyhow::Result<()> {
    let write = || {
        std::fs::create_dir_all(std::path::absolute(path)?.with_file_name(""))?;
        File::options().write(true).create_new(true).mode(mode).open(path)?.write_all(text.as_bytes())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

#[derive(Args)]
pub struct Sign {
    file: PathBuf,
    /// The private key
    #[arg(long, value_name = "NAME.key")]
    key: PathBuf,
}

impl Sign {
    pub(in crate::cli) fn run(self, as_json: bool) -> anyhow::Result<()> {
        let key =
            SigningKey::read(&self.key).map_err(|error| UsageError(format!("{}: {error}", self.key.display())))?;
        let refused = || format!("{} is not signed", self.file.display());
        let signed = key.sign(&registry::read(&self.file).with_context(refused)?).with_context(refused)?;
        write_atomically(&self.file.canonicalize()?, &signed)?;
        let (path, digest) = (self.file.to_string_lossy(), sandbox::digest(&signed));
        if as_json {
            return output::print_json(&json!({ "path": path, "digest": digest }));
        }
        Ok(output::print(format_args!(
            "{path} is signed by {}, and its digest is {}",
            key.description(),
            digest.short()
        ))?)
    }
}
