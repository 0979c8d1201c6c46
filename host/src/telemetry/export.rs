//! Sets up the export of spans over OTLP.

use std::env;
use std::sync::OnceLock;
use std::time::Duration;

use opentelemetry::KeyValue;
use opentelemetry::trace::TracerProvider as _;
use opentelemetry_otlp::{RetryPolicy, SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider};

use super::collector::CollectorClient;
use crate::config::TelemetryConfig;

const DEFAULT_EXPORT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a process that ends waits for the collector to take its last spans.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);
const TRACES_PATH: &str = "/v1/traces";

static TRACER: OnceLock<SdkTracer> = OnceLock::new();

pub(super) fn tracer() -> Option<&'static SdkTracer> {
    TRACER.get()
}

/// Sends spans from a thread of its own. Its queue is bounded, and a span that finds it full is dropped.
pub struct Exporter(SdkTracerProvider);

impl Exporter {
    /// Gives none if neither `config` nor the standard variables name a collector. Variables that this program cannot
    /// follow only get a warning, since a platform may set them for all programs alike.
    pub fn start(config: &TelemetryConfig) -> Option<Self> {
        let is = |name, value: &str| variable(name).is_some_and(|found| found.eq_ignore_ascii_case(value));
        let has_collector = config.otlp.is_some() || otlp_variable("ENDPOINT").is_some();
        if !has_collector || is("OTEL_SDK_DISABLED", "true") || is("OTEL_TRACES_EXPORTER", "none") {
            return None;
        }
        let provider = provider(config).inspect_err(|error| tracing::warn!("no spans are exported: {error}")).ok()?;
        TRACER.get_or_init(|| provider.tracer("thallo"));
        Some(Self(provider))
    }

    /// Sends the spans that are still queued.
    pub async fn stop(self) {
        let stopped = tokio::task::spawn_blocking(move || self.0.shutdown_with_timeout(FLUSH_TIMEOUT)).await;
        if let Ok(Err(error)) = stopped {
            tracing::debug!("the last spans were not exported: {error}");
        }
    }
}

fn provider(config: &TelemetryConfig) -> anyhow::Result<SdkTracerProvider> {
    let wants_grpc = otlp_variable("PROTOCOL").is_some_and(|protocol| protocol.eq_ignore_ascii_case("grpc"));
    anyhow::ensure!(
        config.otlp.is_some() || !wants_grpc,
        "the OTEL_ variables ask for gRPC, and Thallo sends OTLP over HTTP: set `telemetry.otlp`"
    );
    let timeout = otlp_variable("TIMEOUT").and_then(|millis| millis.parse().ok());
    let client = CollectorClient::new(timeout.map_or(DEFAULT_EXPORT_TIMEOUT, Duration::from_millis))?;
    // With retries, an absent collector would make each command wait at its end.
    let mut exporter =
        SpanExporter::builder().with_http().with_http_client(client).with_retry_policy(RetryPolicy::disabled());
    if otlp_variable("PROTOCOL").is_none_or(|protocol| protocol != "http/json") {
        exporter = exporter.with_protocol(opentelemetry_otlp::Protocol::HttpBinary);
    }
    if let Some(base) = &config.otlp {
        let mut url = base.0.clone();
        url.set_path(&format!("{}{TRACES_PATH}", base.0.path().trim_end_matches('/').trim_end_matches(TRACES_PATH)));
        exporter = exporter.with_endpoint(url);
    }
    Ok(SdkTracerProvider::builder().with_batch_exporter(exporter.build()?).with_resource(resource()).build())
}

/// What the standard variables say of this process, with `thallo` as the name if they give none.
fn resource() -> Resource {
    let resource = Resource::builder().with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
    let has_name = variable("OTEL_SERVICE_NAME").is_some()
        || variable("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|all| all.contains("service.name="));
    if has_name { resource.build() } else { resource.with_service_name("thallo").build() }
}

fn otlp_variable(setting: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{setting}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{setting}")))
}

/// As OpenTelemetry asks, an empty variable counts as unset.
fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}
