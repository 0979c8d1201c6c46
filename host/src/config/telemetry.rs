//! The `[telemetry]` table.

use serde::Deserialize;
use thallo_core::config::Secret;
use url::Url;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TelemetryConfig {
    /// The OpenTelemetry collector that gets the spans.
    pub otlp: Option<CollectorUrl>,
    /// Whether to write the file in which `perf` looks up the names of guests' functions.
    pub perf_map: bool,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Secret")]
pub struct CollectorUrl(pub Url);

impl TryFrom<Secret> for CollectorUrl {
    type Error = &'static str;

    fn try_from(Secret(text): Secret) -> Result<Self, Self::Error> {
        let url = Url::parse(&text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("expected a URL such as \"http://127.0.0.1:4318\"")?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err("it holds credentials; put them in OTEL_EXPORTER_OTLP_HEADERS");
        }
        Ok(Self(url))
    }
}
