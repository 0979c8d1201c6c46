//! Compiling a plugin is bounded in memory and time, and holds up no other plugin.

use std::fs::{self, File};
use std::time::SystemTime;

use super::*;

/// What a node may take while its compiler takes more.
const NODE_MIB: u64 = 200;

/// A valid command with this many more functions, all empty.
fn command(functions: usize) -> Vec<u8> {
    wat::parse_str(format!(
        r#"(module (memory 1) (data (i32.const 0) "x") (func (export "_start")) {})"#,
        "(func)".repeat(functions)
    ))
    .unwrap()
}

/// A command that is within the limit on functions, and takes long and several hundred MiB to compile.
fn slow_command() -> Vec<u8> {
    command(240_000)
}

/// A site with a cache of its own, so that its plugins are really compiled.
fn site(store: Store, loader: &str) -> Site {
    let site = Site::new(store);
    site.configure(&format!("{ACCEPT_PUSHED}cache_dir = 'cache'\n{loader}"));
    site
}

/// The process id and the state of every process on the machine that `keep` selects by its own id and its parent's.
fn processes(keep: impl Fn(u32, u32) -> bool) -> Vec<(u32, String)> {
    let table = output(std::process::Command::new("ps").args(["-A", "-o", "pid=,ppid=,stat="]));
    let rows = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let rows = rows.map(|row| (row[0].parse().unwrap(), row[1].parse().unwrap(), row[2].to_owned()));
    rows.filter(|(pid, parent, _)| keep(*pid, *parent)).map(|(pid, _, state)| (pid, state)).collect()
}

fn compilers_of(node: &Process) -> Vec<u32> {
    processes(|_, parent| parent == node.pid()).into_iter().map(|(pid, _)| pid).collect()
}

/// A node's only compiler, frozen so that it is slow however fast the machine is. Dropping this kills it.
struct FrozenCompiler(rustix::process::Pid);

impl FrozenCompiler {
    fn of(node: &Process) -> Self {
        let pid = eventually("the node compiles", || compilers_of(node).pop());
        let pid = rustix::process::Pid::from_raw(pid as i32).unwrap();
        rustix::process::kill_process(pid, Signal::STOP).unwrap();
        Self(pid)
    }
}

impl Drop for FrozenCompiler {
    fn drop(&mut self) {
        // This fails only if it has ended with its node.
        let _ = rustix::process::kill_process(self.0, Signal::KILL);
    }
}

#[test]
fn a_plugin_past_a_limit_is_refused_with_the_limit_named_and_the_old_version_serves() {
    for (loader, file, cause) in [
        ("", command(900_000), "it has 900001 functions, past the limit of 250000"),
        ("compile_memory = '150MiB'", slow_command(), "the 150.0 MiB that `loader.compile_memory` allows"),
        ("compile_timeout = '2s'", slow_command(), "the 2s that `loader.compile_timeout` allows"),
    ] {
        // The first version is compiled under the default limits.
        let site = site(Store::Sqlite, "");
        site.write("plugins/p.wasm", version(1, "none"));
        site.drain();
        site.configure(&format!("[loader]\ncache_dir = 'cache'\n{loader}"));
        let mut node = site.node("a");
        let _cap = node.cap_memory(NODE_MIB);
        site.write("plugins/p.wasm", file);
        node.await_log(cause);
        assert_eq!((serving_version(&site), compilers_of(&node)), (json!(1), vec![]));
    }
}

fn a_slow_compilation_holds_up_no_other_plugin(store: Store) {
    let site = site(store, "");
    let (mut node, api) = site.serve("a");
    let _cap = node.cap_memory(NODE_MIB);
    site.write("plugins/slow.wasm", slow_command());
    let compiler = FrozenCompiler::of(&node);

    site.write("plugins/p.wasm", version(1, "none"));
    until("the file serves", || all_serve(&site, 1, &version(1, "none")));
    push_ok(&site, &version(2, "none"));
    assert_eq!(serving_version(&site), 2);
    site.ok(&["plugin", "rollback", "p"]);
    assert_eq!(serving_version(&site), 1);
    site.configure(&format!("{ACCEPT_PUSHED}cache_dir = 'cache'\n[plugin.p]\nmemory = '32MiB'"));
    node.signal(Signal::HUP);
    node.await_log("the configuration is reloaded");

    // A push of the slow plugin itself is not confirmed before the node serves it.
    site.write("slow.wasm", command(1));
    assert_eq!(site.run(&["plugin", "push", "slow.wasm", "--wait-timeout", "2s"]).code, Some(3));
    drop(compiler);
    until("the push serves", || {
        api.get("/v1/plugins").body.contains(&format!(r#""digest":"{}","origin""#, digest(&command(1))))
    });
    assert!(node.log().contains("the compiler's process ended with signal: 9"));
}

on_every_store!(a_slow_compilation_holds_up_no_other_plugin);

#[test]
fn a_node_starts_without_a_plugin_that_is_slow_to_compile_and_runs_its_jobs_later() {
    let site = site(Store::Sqlite, "start_wait = '200ms'");
    site.write("plugins/p.wasm", version(1, "none"));
    site.write("plugins/slow.wasm", command(0));
    site.drain();
    site.write("plugins/slow.wasm", slow_command());
    let mut node = site.start(&["run", "--name", "a"]);
    let _cap = node.cap_memory(NODE_MIB);
    let compiler = FrozenCompiler::of(&node);
    node.await_log("it is still loading after `loader.start_wait`, so the node starts without it");
    assert_eq!(serving_version(&site), 1);

    let job = site.enqueue(json!({"task": "slow"}));
    site.await_state(&job, "parked");
    site.write("plugins/slow.wasm", command(0));
    drop(compiler);
    site.await_state(&job, "succeeded");
}

#[test]
fn at_most_two_compilers_run_and_they_end_with_their_node() {
    let site = site(Store::Sqlite, "");
    let node = site.node("a");
    let cap = node.cap_memory(NODE_MIB);
    let file = slow_command();
    for name in ["a", "b", "c", "d"] {
        site.write(&format!("plugins/{name}.wasm"), &file);
    }
    // The node writes its own copy of a file as it starts to load it.
    let is_loading = |name| site.path(&format!(".thallo/node-a/{name}/{}.wasm", digest(&file))).exists();
    until("all are loading", || ["a", "b", "c", "d"].into_iter().all(is_loading) && compilers_of(&node).len() >= 2);
    site.status();
    let compilers = compilers_of(&node);
    assert_eq!(compilers.len(), 2);
    drop(cap);
    node.kill();
    // An orphan stays listed as a zombie until the system collects it.
    until("they have ended", || processes(|pid, _| compilers.contains(&pid)).iter().all(|it| it.1.starts_with('Z')));
}

#[test]
fn reloads_keep_the_cache_of_compiled_code_to_its_bound() {
    const BOUND: u64 = 1 << 30;
    let site = site(Store::Sqlite, "");
    site.write("plugins/p.wasm", command(0));
    let node = site.node("a");
    let _cap = node.cap_memory(NODE_MIB);
    let folder = fs::read_dir(site.path("cache")).unwrap().next().unwrap().unwrap().path();
    // These stand for 99 earlier versions of a large plugin. They are sparse, and so take no room on the disk.
    for number in 0..99 {
        let file = File::create(folder.join(format!("earlier-{number}"))).unwrap();
        file.set_len(BOUND / 16).unwrap();
        file.set_modified(SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(number)).unwrap();
    }
    site.write("plugins/p.wasm", command(1));
    until("the new version serves", || all_serve(&site, 1, &command(1)));
    let sizes: Vec<_> = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().metadata().unwrap().len()).collect();
    assert!(sizes.iter().sum::<u64>() <= BOUND);
    assert_eq!((sizes.len(), folder.join("earlier-98").exists()), (2 + 15, true));
}
