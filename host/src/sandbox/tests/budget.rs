//! `node.memory`, with real guests.

use tokio::task::JoinHandle;

use super::*;

/// With a budget of 64 MiB and a cap of 32, the shared part is 32 MiB, and new instances may fill 24 of that.
async fn plugin_in_small_node() -> (Arc<Sandbox>, Arc<Plugin>) {
    let sandbox = Sandbox::build(
        Some(&guests().join("cache")),
        Compiler::in_process(),
        engine::build(16, false).unwrap(),
        64 << 20,
    )
    .unwrap();
    let config = PluginConfig { memory: 32 << 20, ..PluginConfig::default() };
    let plugin = sandbox.load(grants(config), guest("probe-wasip2")).await.unwrap();
    (sandbox, Arc::new(plugin))
}

fn start(plugin: &Arc<Plugin>, call: &Arc<Call>) -> JoinHandle<Outcome> {
    let (plugin, call) = (plugin.clone(), call.clone());
    tokio::spawn(async move { plugin.run(call).await.outcome })
}

async fn until(holds: impl Fn() -> bool) {
    let polling = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(TEST_TIMEOUT, polling).await.unwrap();
}

/// Starts a job that holds `mib` MiB until it is aborted.
async fn hog(sandbox: &Sandbox, plugin: &Arc<Plugin>, mib: usize) -> JoinHandle<Outcome> {
    let before = sandbox.memory_usage().used;
    let job = start(plugin, &call("hold", format!(r#"{{"mib": {mib}, "ms": 600000}}"#)).into());
    until(|| sandbox.memory_usage().used >= before + (mib << 20)).await;
    job
}

#[tokio::test]
async fn a_job_waits_for_room_and_that_time_is_not_its_own() {
    let (sandbox, plugin) = plugin_in_small_node().await;
    let hog = hog(&sandbox, &plugin, 26).await;
    let call = Arc::new(Call { timeout: SHORT_WAIT * 10, ..call("main", "") });
    let job = start(&plugin, &call);
    until(|| call.gate.has_memory_waiters()).await;
    call.gate.sleep(call.timeout + SHORT_WAIT).await;
    assert_eq!(sandbox.memory_usage().waiting_jobs, 1);
    hog.abort();
    assert_eq!(job.await.unwrap(), succeeded(r#""main""#));
    assert!(!call.gate.has_memory_waiters());
}

#[tokio::test]
async fn a_job_that_is_dropped_while_it_waits_to_grow_gives_all_back() {
    let (sandbox, plugin) = plugin_in_small_node().await;
    let mut jobs = vec![hog(&sandbox, &plugin, 16).await, hog(&sandbox, &plugin, 20).await];
    jobs.push(start(&plugin, &call("allocate", "20").into()));
    until(|| sandbox.memory_usage().waiting_jobs == 1).await;
    while let Some(job) = jobs.pop() {
        job.abort();
        assert!(job.await.unwrap_err().is_cancelled());
        assert_eq!(sandbox.memory_usage().waiting_jobs, 0);
    }
    assert_eq!(sandbox.memory_usage().used, 0);
}

#[tokio::test]
async fn idle_instances_are_evicted_before_a_job_waits() {
    let (sandbox, plugin) = plugin_in_small_node().await;
    let other = plugin.with_grants(grants(plugin.config().clone())).await.unwrap();
    run(&other, "allocate", "12").await;
    assert_eq!(run(&other, "count", "").await, succeeded("1"));
    assert_eq!(run(&plugin, "allocate", "10").await, succeeded("10"));
    assert_eq!(run(&other, "count", "").await, succeeded("2"));
    assert_eq!(run(&plugin, "allocate", "20").await, succeeded("20"));
    assert_eq!(run(&other, "count", "").await, succeeded("1"));
    assert_eq!(sandbox.memory_usage().waits, 0);
}

#[tokio::test]
async fn files_in_tmp_are_charged_until_they_are_deleted() {
    let (sandbox, plugin) = plugin_in_small_node().await;
    run(&plugin, "file", r#""grow /tmp/a 6291456""#).await;
    let with_file = sandbox.memory_usage().used;
    run(&plugin, "file", r#""remove /tmp/a""#).await;
    assert_eq!(with_file - sandbox.memory_usage().used, 6 << 20);
}

#[tokio::test]
async fn a_plugin_loads_while_jobs_wait_and_its_cap_is_at_most_the_budget() {
    let (sandbox, plugin) = plugin_in_small_node().await;
    let hog = hog(&sandbox, &plugin, 26).await;
    let _waiting = start(&plugin, &call("main", "").into());
    until(|| sandbox.memory_usage().waiting_jobs == 1).await;
    let large = plugin.with_grants(grants(PluginConfig::default())).await.unwrap();
    hog.abort();
    assert_eq!(run(&large, "allocate", "60").await, succeeded("60"));
    assert_failed(run(&large, "allocate", "64").await, "the 64.0 MiB that `node.memory` allows");
}
