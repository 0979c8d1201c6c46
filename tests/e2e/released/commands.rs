//! The released manual's commands, run by a shell as they are printed.

use std::process::Command;

use crate::harness::manual::{has_upgrade_step, released_blocks, releases};
use crate::harness::*;

/// A shell in the site's folder, with the `thallo` under test on its `PATH`.
fn shell(site: &Site, script: &str) -> Process {
    let (thallo, mut shell) = (site.command(&[]), Command::new("bash"));
    for (name, value) in thallo.get_envs() {
        value.into_iter().for_each(|value| _ = shell.env(name, value));
    }
    shell.env("PATH", format!("{}:{}", site.program.parent().unwrap().display(), std::env::var("PATH").unwrap()));
    Process::start(shell.args(["-o", "pipefail", "-c", script]).current_dir(site.path("")))
}

/// The lines of a page's shell blocks that call a node or `thallo`.
fn lines(page: &str) -> Vec<String> {
    let blocks = released_blocks(Some(page), "sh");
    let lines = blocks.iter().flat_map(|block| block.lines()).map(|line| line.split(" # ").next().unwrap().trim());
    let calls = lines.filter(|line| line.contains("thallo ") || line.starts_with("curl "));
    let calls: Vec<String> = calls.map(Into::into).collect();
    assert!(!calls.is_empty(), "the released page {page} has no command to run");
    calls
}

#[track_caller]
fn succeed(site: &Site, line: &str) -> String {
    let ran = shell(site, line).finish();
    assert_eq!(ran.code, Some(0), "{line}: {}", ran.stderr);
    ran.stdout
}

#[test]
fn the_released_quick_start_needs_no_configuration() {
    let site = Site::new(Store::Sqlite);
    std::fs::remove_file(site.path("thallo.toml")).unwrap();
    site.plugin("math", "math");
    let [.., run, enqueue] = &lines("README")[..] else { panic!("the quick start has no such lines") };
    let _node = shell(&site, &format!("exec {}", run.strip_suffix('&').unwrap()));
    assert_eq!(succeed(&site, enqueue), "5\n");
}

fn the_released_manuals_commands_run(store: Store) {
    let site = Site::new(store);
    site.configure("[loader]\naccept_pushed = true");
    site.plugin("math", "math");
    site.plugin("mailer", "probe-unknown");
    site.write("mailer.wasm", std::fs::read(guest("probe-wasip1")).unwrap());
    site.write("jobs.jsonl", r#"{"task": "mailer.send"}"#);
    let (_node, api) = site.serve("a");
    for line in ["cli", "cluster", "http", "producers", "releases"].into_iter().flat_map(lines) {
        let line = line.replace("127.0.0.1:7420", &api.address).replace("curl ", "curl --fail ");
        let keeps_running = [("events", "following events"), ("relay", "until stopped"), ("run", " ready ")];
        match keeps_running.iter().find(|(command, _)| line.starts_with(&format!("thallo {command} "))) {
            Some((_, has_started)) => shell(&site, &format!("exec {line}")).await_log(has_started),
            None => drop(succeed(&site, &line)),
        }
    }
    assert_eq!((site.count("succeeded"), site.jobs(&["--task", "mailer.send"]).len()), (2, 3));
}

on_every_store!(the_released_manuals_commands_run);

#[test]
fn every_released_command_keeps_its_flags() {
    let site = Site::new(Store::Sqlite);
    for release in releases() {
        let commands = std::fs::read_to_string(release.join("commands.txt")).unwrap();
        assert!(commands.contains(" --"), "{} lists no flag", release.display());
        for line in commands.lines() {
            let (command, flags) = line.split_once(':').unwrap();
            let help = site.run(&Vec::from_iter(command.split_whitespace().chain(["-h"]))).stdout;
            for flag in flags.split_whitespace() {
                let is_listed = help.split_whitespace().any(|word| word == flag);
                assert!(is_listed || has_upgrade_step(&format!("thallo {command} {flag}")), "{command} {flag}");
            }
        }
    }
}
