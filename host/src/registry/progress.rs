//! Which plugins are being reconciled, and which have yet to apply the operators' controls. It does no I/O.
//!
//! Each plugin is reconciled on its own, so one that is compiling may be behind while the others are up to date.

use std::collections::BTreeMap;

use thallo_core::cluster::PluginControl;
use thallo_core::job::PluginName;

#[derive(Default)]
pub struct Progress {
    /// The revision of the controls that the last scan has handed to the plugins.
    pub revision: u64,
    plugins: BTreeMap<PluginName, PluginProgress>,
}

#[derive(Default)]
struct PluginProgress {
    /// Its control as of the last scan.
    wanted: PluginControl,
    /// It has not yet applied `wanted`.
    is_behind: bool,
    is_busy: bool,
    /// A scan has passed it over, since it was busy.
    missed_scan: bool,
    /// Its last reconciliation found neither a version nor an error.
    is_gone: bool,
}

impl Progress {
    /// Notes what a scan wants of a plugin. Says whether a reconciliation may begin, which it may not during another.
    pub fn begin(&mut self, name: &PluginName, wanted: &PluginControl) -> bool {
        let plugin = self.plugins.entry(name.clone()).or_default();
        if plugin.wanted != *wanted {
            (plugin.wanted, plugin.is_behind) = (wanted.clone(), true);
        }
        plugin.missed_scan = std::mem::replace(&mut plugin.is_busy, true);
        !plugin.missed_scan
    }

    /// Notes that a plugin's report reflects `control`. Says whether it has thereby caught up.
    pub fn applied(&mut self, name: &PluginName, control: &PluginControl) -> bool {
        let plugin = self.plugins.get_mut(name).filter(|plugin| plugin.wanted == *control);
        plugin.is_some_and(|plugin| std::mem::take(&mut plugin.is_behind))
    }

    /// Ends a reconciliation. Says whether the plugin has missed a scan meanwhile.
    pub fn end(&mut self, name: &PluginName, exists: bool) -> bool {
        self.plugins.get_mut(name).is_some_and(|plugin| {
            (plugin.is_busy, plugin.is_gone) = (false, !exists);
            plugin.missed_scan
        })
    }

    /// Forgets the plugins that are gone, and gives their names.
    pub fn take_gone(&mut self) -> Vec<PluginName> {
        let gone = self.plugins.extract_if(.., |_, plugin| plugin.is_gone && !plugin.is_busy && !plugin.is_behind);
        gone.map(|(name, _)| name).collect()
    }

    /// The plugins that are being reconciled.
    pub fn busy(&self) -> Vec<PluginName> {
        self.plugins.iter().filter(|(_, plugin)| plugin.is_busy).map(|(name, _)| name.clone()).collect()
    }

    /// The plugins whose reports do not reflect `revision` yet.
    pub fn behind(&self) -> Vec<PluginName> {
        self.plugins.iter().filter(|(_, plugin)| plugin.is_behind).map(|(name, _)| name.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plugin_is_behind_until_it_has_applied_the_latest_control() {
        let (mut progress, name) = (Progress::default(), "p".parse::<PluginName>().unwrap());
        let (paused, resumed) = (PluginControl { paused: true, ..Default::default() }, PluginControl::default());
        assert!(progress.begin(&name, &paused));
        assert!(!progress.begin(&name, &resumed));
        assert!(!progress.applied(&name, &paused) && progress.end(&name, false));
        assert_eq!((progress.behind(), progress.take_gone()), (vec![name.clone()], vec![]));

        assert!(progress.begin(&name, &resumed));
        assert!(progress.applied(&name, &resumed) && !progress.end(&name, false));
        assert_eq!((progress.behind(), progress.take_gone()), (vec![], vec![name]));
    }
}
