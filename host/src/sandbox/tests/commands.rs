use super::*;

const PREVIEWS: [&str; 2] = ["command-wasip1", "command-wasip2"];

#[tokio::test]
async fn a_command_maps_its_streams_to_payload_result_and_log() {
    let bytes: Vec<u8> = (0..=255).cycle().take(100_000).collect();
    for preview in PREVIEWS {
        let plugin = load(preview).await;
        assert_eq!(plugin.tasks(), ["p.main".parse().unwrap()]);
        assert_eq!(run(&plugin, "main", &bytes).await, succeeded(&bytes));
        assert_eq!(logged(&plugin, "main", "stderr careful").await, ["careful"]);
    }
}

#[tokio::test]
async fn its_environment_holds_only_the_job() {
    for preview in PREVIEWS {
        let mut call = call("main", "env");
        call.spec.options.group = Some("g".parse().unwrap());
        let outcome = load(preview).await.run(call.into()).await.outcome;
        assert_eq!(outcome, succeeded("THALLO_JOB_ID=job-1\nTHALLO_ATTEMPT=1\nTHALLO_GROUP=g\n"));
    }
}

#[tokio::test]
async fn the_exit_status_decides_the_outcome() {
    let plugin = load("command-wasip1").await;
    assert_eq!(run(&plugin, "main", "exit 0").await, succeeded(""));
    assert_failed(run(&plugin, "main", "exit 3").await, "exited with status 3: exiting with 3");
    assert_fatal(run(&plugin, "main", "exit 65").await, "exited with status 65");
    assert_failed(run(&load("command-wasip2").await, "main", "exit 3").await, "exiting with 3");
}

#[tokio::test]
async fn output_past_the_limit_is_fatal() {
    for preview in PREVIEWS {
        let plugin = load(preview).await;
        assert!(matches!(run(&plugin, "main", format!("big {MAX_RESULT}")).await, Outcome::Succeeded(_)));
        assert_fatal(run(&plugin, "main", format!("big {}", MAX_RESULT * 2)).await, "`limits.payload`");
    }
}

#[tokio::test]
async fn a_guest_makes_folders_and_no_symbolic_links() {
    use wasi_preview1_component_adapter_provider::{
        WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME as NAME, WASI_SNAPSHOT_PREVIEW1_COMMAND_ADAPTER as ADAPTER,
    };
    // In its first granted folder, it makes the folder `dir`, and the link `link` to `..`.
    let module = wat::parse_str(
        r#"(module
            (import "wasi_snapshot_preview1" "path_create_directory" (func $mkdir (param i32 i32 i32) (result i32)))
            (import "wasi_snapshot_preview1" "path_symlink" (func $link (param i32 i32 i32 i32 i32) (result i32)))
            (memory (export "memory") 1)
            (data (i32.const 16) "dir..link")
            (func (export "_start")
                (drop (call $mkdir (i32.const 3) (i32.const 16) (i32.const 3)))
                (drop (call $link (i32.const 19) (i32.const 2) (i32.const 3) (i32.const 21) (i32.const 4)))))"#,
    )
    .unwrap();
    let encoder = wit_component::ComponentEncoder::default().module(&module).unwrap();
    let component = encoder.adapter(NAME, ADAPTER).unwrap().encode().unwrap();
    for file in [module, component] {
        let folder = tempfile::tempdir().unwrap();
        let granted = crate::config::Folder { host: folder.path().into(), guest: "/out".into(), write: true };
        let plugin = try_load(file, PluginConfig { dirs: vec![granted], ..PluginConfig::default() }).await.unwrap();
        assert_eq!(run(&plugin, "main", "").await, succeeded(""));
        let made: Vec<_> = std::fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().file_name()).collect();
        assert_eq!(made, ["dir"]);
    }
}
