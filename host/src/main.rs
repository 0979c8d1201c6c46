//! Thallo's daemon and command line. A module imports only those listed before it in docs/architecture.md.

mod api;
mod capability;
mod cli;
mod clock;
mod cluster;
mod config;
mod crypto;
mod daemon;
mod decide;
mod feeder;
mod log_buffer;
mod partition;
mod project;
mod registry;
mod sandbox;
mod schedule;
#[cfg(test)]
mod simulation;
mod telemetry;

/// Jobs are allocated on one thread and freed on another, which mimalloc does faster than the system's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    sandbox::run_if_compiler();
    cli::main()
}
