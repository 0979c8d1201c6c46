//! Where the program's own log goes, and in what form.

use std::backtrace::Backtrace;
use std::io::{self, IsTerminal, Write};

use clap::ValueEnum;
use tracing::Level;
use tracing_subscriber::EnvFilter;

use super::output;
use crate::log_buffer;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Text,
    /// One object a line
    Json,
}

/// The program's log on stderr. Dropping it writes the lines that still wait.
pub struct Log {
    format: Format,
    /// Whether lines go through [`log_buffer`]. A short command waits for its reader, as other programs do.
    is_buffered: bool,
}

impl Log {
    /// Installs the logger. In the text format, lines have a time only if the command keeps running, as a node does.
    pub fn start(format: Format, keeps_running: bool) -> Self {
        let buffer_started = keeps_running.then(log_buffer::start);
        let is_buffered = matches!(buffer_started, Some(Ok(())));
        let filter = EnvFilter::builder().with_default_directive(Level::INFO.into()).with_env_var("THALLO_LOG");
        let filter = filter.from_env_lossy();
        // The subscriber would report a failed write with `eprintln!`, which panics if stderr is closed.
        let logs = tracing_subscriber::fmt().log_internal_errors(false).with_env_filter(filter).with_target(false);
        let logs = logs.with_writer(move || writer(is_buffered));
        let logs = logs.with_ansi(format == Format::Text && io::stderr().is_terminal());
        match format {
            Format::Json => logs.json().flatten_event(true).init(),
            Format::Text if keeps_running => logs.init(),
            Format::Text => logs.without_time().init(),
        }
        if let Some(Err(error)) = buffer_started {
            tracing::warn!("cannot buffer the log, so a slow reader of stderr can stall this process: {error}");
        }
        if is_buffered {
            // The usual hook writes to stderr itself, and so could block.
            std::panic::set_hook(Box::new(|panic| {
                tracing::error!(backtrace = %Backtrace::capture(), "{panic}");
                log_buffer::flush();
            }));
        }
        Self { format, is_buffered }
    }

    /// Reports the error that ends the program.
    pub fn fail(&self, error: &anyhow::Error) {
        match self.format {
            Format::Json => tracing::error!("{error:#}"),
            Format::Text => {
                let line = format!("error: {}\n", output::lines(&format!("{error:#}")));
                // If stderr has gone, the exit status is the only report.
                let _ = writer(self.is_buffered).write_all(line.as_bytes());
            }
        }
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        log_buffer::flush();
    }
}

fn writer(is_buffered: bool) -> Box<dyn Write> {
    if is_buffered { Box::new(log_buffer::Writer) } else { Box::new(io::stderr()) }
}
