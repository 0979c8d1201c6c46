//! The plugin's settings in a recording, and the grants that a replay makes of them.

use std::path::Path;

use thallo_core::config::Secret;

use super::folders;
use super::format::{Recording, Settings};
use super::replayer::Replayer;
use super::tape::{Mode, Tape};
use crate::capability::Grants;
use crate::capability::secret_mask::MIN_SECRET_LENGTH;
use crate::config::{EnvName, Folder, PluginConfig, TaskRule};

/// A damaged recording must not make a replay build a stand-in of any length.
const MAX_SECRET_LENGTH: usize = 64 << 10;

impl Settings {
    pub(super) fn of(grants: &Grants) -> Self {
        let config = &grants.config;
        let masked = |(name, value): (&str, &str)| (name.to_owned(), overwritten(grants, value));
        Self {
            memory: config.memory,
            variables: grants.variables().map(masked).collect(),
            secret_lengths: config.masked.iter().map(|secret| secret.0.len()).collect(),
            enqueue: config.enqueue.iter().map(TaskRule::to_string).collect(),
            folders: config.dirs.iter().map(|folder| (folder.guest.clone(), folder.write)).collect(),
        }
    }
}

impl Recording {
    /// Gives the tape to replay, whose grants reach nothing but copies of the recorded files in `scratch`.
    ///
    /// A variable that was masked gets its value from `local` if that has the same one. So a request that the guest signs
    /// with it can be the same too. Otherwise the guest gets a stand-in of the same length.
    pub fn into_tape(self, local: PluginConfig, scratch: &Path) -> anyhow::Result<Tape> {
        let Settings { memory, variables, secret_lengths, enqueue, folders } = self.settings;
        let local = Grants::new(self.spec.task.plugin().parse()?, local.offline());
        // The recorded answers have stars where a server has repeated a secret.
        let mut masked: Vec<_> =
            secret_lengths.into_iter().map(|length| "*".repeat(length.min(MAX_SECRET_LENGTH))).collect();
        let variable = |(name, recorded): (String, String)| {
            let own = local.config.env.get(name.as_str()).filter(|own| overwritten(&local, &own.0) == recorded);
            if own.is_none() && recorded.contains(&"*".repeat(MIN_SECRET_LENGTH)) {
                tracing::info!("the variable {name} was masked and is not configured here, so it gets a stand-in");
            }
            (EnvName(name), own.cloned().unwrap_or_else(|| Secret(with_stand_ins(&recorded, &mut masked))))
        };
        let env = variables.into_iter().map(variable).collect();
        let folder =
            |(number, (guest, write)): (usize, _)| Folder { host: scratch.join(number.to_string()), guest, write };
        let config = PluginConfig {
            memory,
            env,
            masked: masked.into_iter().map(Secret).chain(local.config.masked.iter().cloned()).collect(),
            enqueue: enqueue
                .into_iter()
                .map(TaskRule::try_from)
                .collect::<Result<_, _>>()
                .map_err(anyhow::Error::msg)?,
            dirs: folders.into_iter().enumerate().map(folder).collect(),
            is_offline: true,
            ..PluginConfig::default()
        };
        folders::restore(&self.inputs.files, &config.dirs)?;
        Ok(Tape::new(Grants::new(local.plugin.clone(), config), Mode::Replaying(Replayer::new(self.inputs))))
    }
}

fn overwritten(grants: &Grants, value: &str) -> String {
    let mut bytes = value.as_bytes().to_vec();
    grants.mask.overwrite(&mut bytes);
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Replaces each masked secret in `value` with a stand-in, which it adds to `masked`. A stand-in does not repeat itself as
/// stars do, so the mask finds exactly its place also in base64.
fn with_stand_ins(value: &str, masked: &mut Vec<String>) -> String {
    let mut replace = |run: &[u8]| {
        if run[0] != b'*' || run.len() < MIN_SECRET_LENGTH {
            return String::from_utf8_lossy(run).into_owned();
        }
        let mut random = fastrand::Rng::with_seed(0);
        let letters = "masked".chars().chain(std::iter::repeat_with(|| random.alphanumeric()));
        masked.push_mut(letters.take(run.len()).collect()).clone()
    };
    value.as_bytes().chunk_by(|a, b| (*a == b'*') == (*b == b'*')).map(&mut replace).collect()
}
