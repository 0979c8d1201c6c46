use wasmparser::{Parser, Payload};

use super::*;

async fn load_wat(text: &str, memory: usize) -> Result<Plugin, LoadError> {
    try_load(wat::parse_str(text).unwrap(), PluginConfig { memory, ..PluginConfig::default() }).await
}

#[tokio::test]
async fn a_large_plugin_loads_or_the_error_names_the_setting() {
    let large = r#"(module (memory (export "memory") 480) (table 25000 funcref) (func (export "_start")))"#;
    assert_eq!(run(&load_wat(large, 256 << 20).await.unwrap(), "main", "").await, succeeded(""));
    let error = load_wat(large, 16 << 20).await.err().unwrap();
    assert!(error.to_string().contains("`plugin.p.memory`"), "{error}");
}

#[tokio::test]
async fn the_cap_is_on_the_sum_of_memories() {
    let plugin = load_wat(r#"(module (memory 100) (memory 100) (func (export "_start")))"#, 8 << 20).await.unwrap();
    assert_failed(run(&plugin, "main", "").await, "`plugin.p.memory`");
}

#[tokio::test]
async fn a_trap_and_a_failed_instantiation_read_differently() {
    for (module, cause) in [
        (r#"(module (func (export "_start") unreachable))"#, "trapped: "),
        (r#"(module (func $f (export "_start") (call $f)))"#, "call stack exhausted"),
        (r#"(module (func $f unreachable) (start $f) (func (export "_start")))"#, "could not be instantiated: "),
    ] {
        assert_failed(run(&load_wat(module, 1 << 20).await.unwrap(), "main", "").await, cause);
    }
}

#[tokio::test]
async fn a_refusal_says_what_is_wrong() {
    assert!(matches!(try_load(b"#!/bin/sh".into(), PluginConfig::default()).await, Err(LoadError::NotWasm)));
    for (module, cause) in [
        ("(module)", "exports neither"),
        ("(component)", "exports neither"),
        (r#"(module (import "env" "missing" (func)) (func (export "_start")))"#, "env::missing"),
    ] {
        let error = load_wat(module, 1 << 20).await.err().unwrap();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[tokio::test]
async fn a_module_cut_off_between_sections_is_refused() {
    for name in ["math", "command-wasip1"] {
        let bytes = guest(name);
        let sections = Parser::new(0).parse_all(&bytes).map(Result::unwrap);
        let before_data = sections.take_while(|section| !matches!(section, Payload::DataSection(_)));
        for (_, range) in before_data.filter_map(|section| section.as_section()) {
            assert!(try_load(bytes[..range.end].into(), PluginConfig::default()).await.is_err(), "{name} {range:?}");
        }
    }
}

#[tokio::test]
async fn a_damaged_file_is_refused_or_contained() {
    let command = r#"(module (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
        (memory (export "memory") 1) (table 2 funcref) (data (i32.const 8) "text")
        (func (export "_start") (call $exit (i32.load (i32.const 0)))))"#;
    let (sandbox, mut rng, mut loaded) = (sandbox_with_cache(None, 4), fastrand::Rng::with_seed(1), 0);
    // Damage anywhere in a large file mostly hits code or data, and each such file must be compiled.
    for (whole, rounds) in [(wat::parse_str(command).unwrap(), 500), (guest("math"), 10), (guest("command-wasip2"), 5)]
    {
        for _ in 0..rounds {
            let (mut bytes, at) = (whole.clone(), rng.usize(..whole.len()));
            match rng.u8(..4) {
                0 => _ = bytes.remove(at),
                1 => bytes.insert(at, rng.u8(..)),
                _ => bytes[at] ^= 1 << rng.u8(..8),
            }
            match sandbox.load(grants(PluginConfig::default()), bytes).await {
                Ok(plugin) => {
                    loaded += 1;
                    plugin.run(Call { timeout: SHORT_WAIT, ..call(plugin.tasks()[0].handler(), "") }.into()).await;
                }
                Err(error) => assert!(!error.to_string().contains("panicked"), "at {at}: {error}"),
            }
        }
    }
    assert!((10..400).contains(&loaded), "{loaded} loaded");
}

#[tokio::test]
async fn compiled_code_is_cached_on_disk() {
    let dir = tempfile::tempdir().unwrap();
    let sandbox = sandbox_with_cache(Some(dir.path()), 1);
    let command = wat::parse_str(r#"(module (func (export "_start")))"#).unwrap();
    sandbox.load(grants(PluginConfig::default()), command).await.unwrap();
    let folder = dir.path().join(format!("compiled-{}", rustix::process::geteuid().as_raw()));
    assert_eq!(folder.read_dir().unwrap().count(), 1);
}
