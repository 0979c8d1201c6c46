"""Reads the application's trace from OpenTelemetry.

Nothing here imports it. An application that has a span has imported `opentelemetry.trace` itself.
"""

import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

_API = "opentelemetry.trace"


def current_span() -> Any:
    """The caller's span, or None if it is in no trace."""
    # The function is also missing while another thread is still importing the module.
    if (get_span := getattr(sys.modules.get(_API), "get_current_span", None)) is None:
        return None
    span = get_span()
    return span if span.get_span_context().is_valid else None


def trace_headers(span: Any) -> dict[str, str]:
    """The span's W3C trace context. A node reads no other form, so the application's propagators are not asked."""
    if span is None:
        return {}
    context = span.get_span_context()
    headers = {"traceparent": f"00-{context.trace_id:032x}-{context.span_id:016x}-{context.trace_flags:02x}"}
    return headers | ({"tracestate": context.trace_state.to_header()} if context.trace_state else {})


def in_shared_span(spans: Sequence[Any]) -> AbstractContextManager[object]:
    """For a request that several calls share: makes their span the current one, or none if their spans differ.

    An instrumented httpx sends the current span with the request, and the node gives that to each job that has no
    trace. Without this, such a job would join the trace of whichever call had started the task that sends.
    """
    shared = spans[0] if all(span is spans[0] for span in spans) else None
    if shared is current_span():
        return nullcontext()
    api = sys.modules[_API]
    span = api.INVALID_SPAN if shared is None else shared
    scope: AbstractContextManager[object] = api.use_span(span, record_exception=False, set_status_on_exception=False)
    return scope
