use std::net::TcpListener;

use futures_util::future::join_all;

use super::*;

#[tokio::test]
async fn a_timeout_ends_a_spinning_or_sleeping_guest() {
    for (guest, handler, payload) in [
        ("probe-unknown", "spin", ""),
        ("probe-wasip1", "sleep", "100000"),
        ("probe-wasip2", "sleep", "100000"),
        ("command-wasip1", "main", "spin"),
        ("command-wasip1", "main", "sleep 100000"),
        ("command-wasip2", "main", "sleep 100000"),
    ] {
        let call = Call { timeout: SHORT_WAIT, ..call(handler, payload) };
        assert_failed(load(guest).await.run(call.into()).await.outcome, "timed out after 100ms");
    }
}

#[tokio::test]
async fn a_spinning_guest_shares_its_thread() {
    let plugin = load("probe-wasip2").await;
    tokio::select! {
        biased;
        _ = run(&plugin, "spin", "") => panic!("the spinning guest ended"),
        outcome = run(&plugin, "sleep", "20") => assert_eq!(outcome, succeeded("null")),
    }
}

#[tokio::test]
async fn the_memory_cap_names_its_setting_and_retires_a_grown_instance() {
    let config = PluginConfig { memory: 16 << 20, ..PluginConfig::default() };
    let plugin = try_load(guest("probe-unknown"), config).await.unwrap();
    assert_failed(run(&plugin, "allocate", "16").await, "`plugin.p.memory`");
    run(&plugin, "count", "").await;
    assert_eq!(run(&plugin, "allocate", "10").await, succeeded("10"));
    assert_eq!(run(&plugin, "count", "").await, succeeded("1"));
}

#[tokio::test]
async fn results_and_errors_are_capped() {
    let plugin = load("probe-unknown").await;
    assert!(matches!(run(&plugin, "big", MAX_RESULT.to_string()).await, Outcome::Succeeded(_)));
    assert_fatal(run(&plugin, "big", (MAX_RESULT + 1).to_string()).await, "`limits.payload`");
    let outcome = run(&plugin, "fatal", format!("{:?}", "é".repeat(100_000))).await;
    assert!(matches!(outcome, Outcome::Fatal(error) if error.len() <= 4 << 10));
}

#[tokio::test]
async fn a_guest_reaches_no_file_variable_or_socket() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    server.set_nonblocking(true).unwrap();
    for target in ["probe-wasip1", "probe-wasip2"] {
        let plugin = load(target).await;
        assert_fatal(run(&plugin, "read_file", format!("{:?}", file.path())).await, "");
        assert_eq!(run(&plugin, "env", r#""PATH""#).await, succeeded("null"));
        assert_fatal(run(&plugin, "connect", server.local_addr().unwrap().port().to_string()).await, "");
    }
    assert!(server.accept().is_err());
}

#[tokio::test]
async fn a_full_pool_evicts_idle_instances_or_waits() {
    let sandbox = sandbox_with_capacity(2);
    let mut kept = Vec::new();
    for _ in 0..2 {
        let plugin = sandbox.load(grants(PluginConfig::default()), guest("probe-wasip2")).await.unwrap();
        let outcomes = join_all((0..5).map(|_| run(&plugin, "sleep", "10"))).await;
        assert_eq!(outcomes, vec![succeeded("null"); 5]);
        kept.push(plugin);
    }
}
