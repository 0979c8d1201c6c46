//! Serves each plugin that has an `app` table, with the plugin that ships in the binary.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use thallo_core::cluster::PluginReport;
use thallo_core::job::PluginName;

use super::catalog::{Entry, SharedState};
use super::change::ChangeKind;
use super::context::LoadContext;
use super::serving::Serving;
use crate::config::{PluginConfig, UsageError};
use crate::sandbox::{Grants, Plugin};

/// The plugin that delivers app tasks. `host/app/build` makes it from `host/app/plugin/`.
const APP_PLUGIN: &[u8] = include_bytes!("../../app/app.wasm");

#[derive(Default)]
pub struct Apps(BTreeMap<PluginName, App>);

struct App {
    grants: Arc<Grants>,
    plugin: Result<Arc<Plugin>, String>,
    /// The error that was last published, so that each is published only once.
    error: Option<String>,
}

/// Why a plugin with `app` takes no file, whether from the folder or from a push.
pub fn conflict(name: &PluginName) -> String {
    format!("the tasks of {name} run in the application of `plugin.{name}.app`, so it cannot also have a {name}.wasm")
}

/// Fails if the folder has a file for a plugin with `app`, since either of the two may be the one that is meant.
pub fn refuse_files(dir: &Path, configs: &BTreeMap<PluginName, PluginConfig>) -> Result<(), UsageError> {
    let has_both = |name: &&PluginName| configs[*name].app.is_some() && dir.join(format!("{name}.wasm")).exists();
    configs
        .keys()
        .find(has_both)
        .map_or(Ok(()), |name| Err(UsageError(format!("{} in {}", conflict(name), dir.display()))))
}

impl Apps {
    pub fn contains(&self, name: &PluginName) -> bool {
        self.0.contains_key(name)
    }

    /// Publishes the apps of the configuration, and withdraws those that it no longer has.
    /// `has_file` says whether a plugin has a file too. That is reported as an error, and the app goes on serving.
    pub async fn update(
        &mut self,
        context: &LoadContext,
        shared: &SharedState,
        has_file: impl Fn(&PluginName) -> bool,
    ) {
        let mut before = std::mem::take(&mut self.0);
        for (name, grants) in context.grants.load_full().iter() {
            let Some(config) = &grants.config.app else { continue };
            let mut changes = Vec::new();
            let mut app = match before.remove(name).filter(|app| Arc::ptr_eq(&app.grants, grants)) {
                Some(app) => app,
                None => {
                    let loaded = context.sandbox.load(grants.clone(), APP_PLUGIN.to_vec()).await;
                    changes.extend(loaded.as_ref().ok().map(|plugin| ChangeKind::Loaded(plugin.digest())));
                    let plugin = loaded.map(Arc::new).map_err(|error| error.to_string());
                    App { grants: grants.clone(), plugin, error: None }
                }
            };
            let error = app.plugin.as_ref().err().cloned().or_else(|| has_file(name).then(|| conflict(name)));
            if std::mem::replace(&mut app.error, error.clone()) != error {
                changes.extend(error.clone().map(ChangeKind::Refused));
            }
            let plugin = app.plugin.as_ref().ok();
            let serving = plugin.map(|plugin| Arc::new(Serving { plugin: plugin.clone(), probation: None }));
            let (digest, origin) = (plugin.map(|plugin| plugin.digest()), config.url.origin());
            let report = PluginReport { digest, app: Some(origin), error, ..PluginReport::new(name.clone()) };
            shared.update(name, Some(Entry { serving, report }), changes);
            self.0.insert(name.clone(), app);
        }
        before.keys().for_each(|name| shared.update(name, None, vec![ChangeKind::Removed]));
    }
}
