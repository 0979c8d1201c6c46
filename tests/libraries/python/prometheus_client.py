# package: prometheus-client==0.27.0
# work: push a counter to a gateway
# plugin: telemetry
# result: 2
# server: web {id} -> PUT /metrics/job/billing
import os

from prometheus_client import CollectorRegistry, Counter, push_to_gateway


def run(job):
    registry = CollectorRegistry()
    Counter("invoices", "Invoices sent", ["run"], registry=registry).labels(job["id"]).inc(2)
    push_to_gateway(os.environ["API_URL"], job="billing", registry=registry)
    return registry.get_sample_value("invoices_total", {"run": job["id"]})
