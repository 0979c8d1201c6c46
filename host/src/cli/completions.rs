//! `thallo completions`

use clap::{Args, Command};
use clap_complete::Shell;

use super::output;

#[derive(Args)]
pub struct Completions {
    shell: Shell,
}

impl Completions {
    /// Prints the script that completes `cli`, which is the definition of the whole command line.
    pub(super) fn run(&self, mut cli: Command) -> anyhow::Result<()> {
        // The script goes to memory first, since the generator panics if its writer fails, as a closed pipe would.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut cli, "thallo", &mut script);
        Ok(output::print(String::from_utf8(script)?.trim_end())?)
    }
}
