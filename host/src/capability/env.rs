//! `thallo:plugin/env`: the values of the plugin's `env` table.

use super::bindings::thallo::plugin::env::Host;
use super::{Capabilities, Error};

impl Host for Capabilities {
    fn get(&mut self, name: String) -> Result<String, Error> {
        let value = self.grants.config.env.get(name.as_str()).map(|value| value.0.clone());
        value.ok_or_else(|| self.grants.deny(&format!("the variable {name:?}"), "env", &format!("{name} = \"...\"")))
    }
}
