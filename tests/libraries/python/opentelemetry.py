# package: opentelemetry-sdk==1.46.2 opentelemetry-exporter-otlp-proto-http==1.46.2
# work: export a span in a batch, over OTLP
# plugin: telemetry
# result: true
# server: web {id} -> POST /v1/traces
import os

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{os.environ['API_URL']}/v1/traces")))


def run(job):
    with provider.get_tracer("billing").start_as_current_span(job["id"]):
        pass
    return provider.force_flush()
