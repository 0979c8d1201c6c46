//! OpenTelemetry's spans, as a collector gets them.

use super::*;
use crate::harness::{RedisServer, free_port};

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const CALLER: &str = "00f067aa0ba902b7";

/// The spans that `collector` has got as JSON, each with its attributes as an object.
fn spans(collector: &WebServer) -> Vec<Value> {
    let all = |value: &Value, field: &str| value[field].as_array().cloned().unwrap_or_default();
    let exports = collector.requests().into_iter().map(|request| serde_json::from_slice(&request.body).unwrap());
    let scopes = exports.flat_map(|export| all(&export, "resourceSpans")).flat_map(|it| all(&it, "scopeSpans"));
    let flatten = |mut span: Value| {
        let pair = |it: Value| {
            (it["key"].as_str().unwrap().to_owned(), it["value"].as_object().unwrap().values().next().unwrap().clone())
        };
        span["attributes"] = Value::Object(all(&span, "attributes").into_iter().map(pair).collect());
        span
    };
    scopes.flat_map(|scope| all(&scope, "spans")).map(flatten).collect()
}

fn one_trace_has_the_enqueue_the_attempt_its_steps_its_calls_and_its_follow_ups(store: Store) {
    let (collector, cache) = (WebServer::start(|_| WebReply::new(200, "{}")), RedisServer::start(&[]));
    let web = WebServer::start(|_| WebReply::new(503, ""));
    let mut site = site(
        store,
        &format!(
            "[telemetry]\notlp = {:?}\n[plugin.reach]\nhttp = [{:?}]\nsql = {{ main = 'sqlite:app.db' }}\nredis = {{ cache = {:?} }}",
            collector.url(),
            web.url(),
            cache.url()
        ),
    );
    site.write("app.db", "");
    site.env =
        vec![("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json".into()), ("OTEL_EXPORTER_OTLP_HEADERS", "x-key=abc".into())];
    let (node, api) = site.serve("a");
    let url = format!("{}/hooks/private?token=private", web.url());
    let steps = json!([
        ["get_in_step", url],
        ["query", "select 'private'"],
        ["redis", ["incr", "private"]],
        ["follow_up", null]
    ]);
    api.with(&format!("traceparent: 00-{TRACE}-{CALLER}-01"))
        .post("/v1/jobs?wait=1m", job("parent", "reach.run_all", steps))
        .json(200);
    site.await_count("dead", 1);
    node.stop();

    let spans = spans(&collector);
    assert!(spans.iter().all(|span| span["traceId"] == TRACE && !span.to_string().contains("private")), "{spans:?}");
    let child = |parent: &Value, name: &str| {
        let found = spans.iter().find(|span| span["parentSpanId"] == parent["spanId"] && span["name"] == name);
        found.unwrap_or_else(|| panic!("no {name} under {parent}: {spans:#?}"))
    };
    let send = child(&json!({"spanId": CALLER}), "send default");
    let attempt = child(send, "process default");
    assert_eq!((&send["kind"], &attempt["kind"]), (&json!(4), &json!(5)));
    for (key, value) in [
        ("messaging.system", "thallo"),
        ("messaging.operation.type", "process"),
        ("messaging.destination.name", "default"),
        ("messaging.message.id", "parent"),
        ("thallo.task", "reach.run_all"),
        ("thallo.outcome", "succeeded"),
    ] {
        assert_eq!(attempt["attributes"][key], value);
    }
    let request = child(child(attempt, "step get"), "GET");
    assert_eq!(request["attributes"]["error.type"], "503");
    assert_eq!(
        web.requests()[0].header("traceparent"),
        Some(&*format!("00-{TRACE}-{}-01", request["spanId"].as_str().unwrap()))
    );
    assert_eq!(child(attempt, "SELECT main")["attributes"]["db.system.name"], "sqlite");
    assert_eq!(child(attempt, "INCR cache")["attributes"]["db.system.name"], "redis");
    let follow_up = child(child(attempt, "create default"), "process default");
    assert_eq!((&follow_up["status"]["code"], &follow_up["attributes"]["error.type"]), (&json!(2), &json!("dead")));
    let export = &collector.requests()[0];
    assert_eq!((&*export.path, export.header("x-key")), ("/v1/traces", Some("abc")));
}

on_every_store!(one_trace_has_the_enqueue_the_attempt_its_steps_its_calls_and_its_follow_ups);

#[test]
fn the_standard_variables_alone_export_protobuf_from_the_command_line_too() {
    let collector = WebServer::start(|_| WebReply::new(200, ""));
    let mut site = site(Store::Sqlite, "");
    site.env = vec![("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url()), ("OTEL_SERVICE_NAME", "billing".into())];
    site.ok(&["enqueue", "probe.echo", "--id", "traced"]);
    let [export] = &collector.requests()[..] else { panic!("{:?}", collector.requests()) };
    assert_eq!(export.header("content-type"), Some("application/x-protobuf"));
    assert!(
        ["billing", "send default", "traced"].iter().all(|text| String::from_utf8_lossy(&export.body).contains(text))
    );
    assert!(site.job("traced")["headers"]["traceparent"].is_string());

    for (name, value) in [("OTEL_SDK_DISABLED", "true"), ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")] {
        site.env.truncate(2);
        site.env.push((name, value.into()));
        site.ok(&["enqueue", "probe.echo", "--id", name]);
        assert_eq!((collector.requests().len(), &site.job(name)["headers"]), (1, &json!({})));
    }
}

#[test]
fn jobs_end_while_the_collector_is_absent_or_never_answers() {
    let silent = WebServer::start(|_| WebReply::new(200, "").held());
    for url in [format!("http://127.0.0.1:{}", free_port()), silent.url()] {
        let site = site(Store::Sqlite, "");
        site.enqueue_all((0..10_000).map(|number| json!({"task": "probe.echo", "payload": number})));
        site.configure(&format!(
            "[telemetry]\notlp = {url:?}\n[partition.default]\nkeep_finished = {{ count = 10000 }}"
        ));
        // With this timeout the silent collector's first request never ends, so the jobs cannot be waiting for that.
        let mut node =
            crate::harness::Process::start(site.command(&["run"]).env("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000"));
        site.await_count("succeeded", 10_000);
        if url != silent.url() {
            node.await_log("spans are dropped");
        }
        assert!(node.stop().stderr.matches("spans are dropped").count() <= 1);
    }
}

#[tokio::test]
async fn the_rust_client_gives_a_job_the_span_that_is_current_where_it_is_enqueued() {
    use opentelemetry::context::FutureExt;
    use opentelemetry::trace::{SpanContext, SpanId, TraceContextExt, TraceFlags, TraceId};
    use thallo_queue::client::Client;
    use thallo_queue::job::NewJob;

    let site = site(Store::Sqlite, "");
    let url = site.url.replace("sqlite:", &format!("sqlite:{}", site.path("").display()));
    let client = Client::connect(&*url).await.unwrap();
    let (trace, span) = (TraceId::from_hex(TRACE).unwrap(), SpanId::from_hex(CALLER).unwrap());
    let span = SpanContext::new(trace, span, TraceFlags::SAMPLED, true, "shop=1".parse().unwrap());
    let caller = opentelemetry::Context::new().with_remote_span_context(span);
    let job = |id: &str| NewJob::builder("probe.echo").id(id);
    let own = format!("00-{}-{}-01", "1".repeat(32), "2".repeat(16));

    let mut batch = client.batch();
    let traced = async {
        client.enqueue(job("one").build().unwrap()).await.unwrap();
        let jobs = [job("all").build().unwrap(), job("own").header("TraceParent", &own).build().unwrap()];
        client.enqueue_all(jobs).await.unwrap();
        batch.add(job("staged").build().unwrap());
    };
    traced.with_context(caller).await;
    batch.add(job("outside").build().unwrap());
    batch.commit().await.unwrap();

    let callers = json!({"traceparent": format!("00-{TRACE}-{CALLER}-01"), "tracestate": "shop=1"});
    for id in ["one", "all", "staged"] {
        assert_eq!(site.job(id)["headers"], callers, "{id}");
    }
    assert_eq!(site.job("own")["headers"], json!({"TraceParent": own}));
    assert_eq!(site.job("outside")["headers"], json!({}));
}
