//! Where the program's own log goes, and in what form.

use std::io::IsTerminal;

use clap::ValueEnum;
use tracing_subscriber::EnvFilter;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Text,
    /// One object a line
    Json,
}

/// As text, only the lines of a command that keeps running have the time.
pub fn start(format: Format, keeps_running: bool) {
    let filter = EnvFilter::builder().with_default_directive(tracing::Level::INFO.into()).with_env_var("THALLO_LOG");
    // lapin logs each error that it also returns, and some that are expected.
    let filter = filter.from_env_lossy().add_directive("lapin=off".parse().expect("a valid directive"));
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_target(false);
    let logs = logs.with_writer(std::io::stderr).with_ansi(format == Format::Text && std::io::stderr().is_terminal());
    match format {
        Format::Json => logs.json().flatten_event(true).init(),
        Format::Text if keeps_running => logs.init(),
        Format::Text => logs.without_time().init(),
    }
}
