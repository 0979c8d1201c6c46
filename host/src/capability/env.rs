//! `thallo:plugin/env`: the values of the plugin's `env` table, and the placeholders of its `secrets`.

use super::bindings::thallo::plugin::env::Host;
use super::{Capabilities, Error};

impl Host for Capabilities {
    fn get(&mut self, name: String) -> Result<String, Error> {
        let value = self.grants.variables().find_map(|(known, value)| (known == name).then(|| value.to_owned()));
        value.ok_or_else(|| self.grants.deny(&format!("the variable {name:?}"), "env", &format!("{name} = \"...\"")))
    }
}
