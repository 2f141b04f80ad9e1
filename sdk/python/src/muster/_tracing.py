"""Spans with the names that Muster's own workers give theirs. None holds an argument or a result."""

from collections.abc import Mapping
from contextlib import AbstractContextManager

from opentelemetry import trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from ._settings import variable

tracer = trace.get_tracer("muster")
_propagator = TraceContextTextMapPropagator()


def export_if_asked() -> None:
    """Follows the standard `OTEL_*` variables, unless the program has set up tracing itself."""
    endpoint = variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or variable("OTEL_EXPORTER_OTLP_ENDPOINT")
    exporters = variable("OTEL_TRACES_EXPORTER", "otlp" if endpoint else "none")
    if "otlp" not in exporters.lower() or not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        return
    # These are slow to import.
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    name = variable("OTEL_SERVICE_NAME", "muster-worker")
    provider = TracerProvider(resource=Resource.create({"service.name": name}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)


def span_named_in(headers: Mapping[str, str]) -> trace.Span:
    """The span of a task's call or turn, which its coordinator exports."""
    return trace.get_current_span(_propagator.extract(headers))


def start_processing(task: trace.Span, goal: str, destination: str, attempt: int) -> trace.Span:
    """A killed worker loses this span, so nothing may hang beneath it."""
    attributes: dict[str, str | int] = {
        "gen_ai.conversation.id": goal,
        "messaging.system": "nats",
        "messaging.destination.name": destination,
        "messaging.operation.type": "process",
        "messaging.operation.name": "process",
        "muster.attempt": attempt,
    }
    parent = trace.set_span_in_context(task)
    return tracer.start_span(f"process {destination}", parent, trace.SpanKind.CONSUMER, attributes)


def within(span: trace.Span) -> AbstractContextManager[trace.Span]:
    return trace.use_span(span, record_exception=False, set_status_on_exception=False)


def current_traceparent() -> str | None:
    headers: dict[str, str] = {}
    _propagator.inject(headers)
    return headers.get("traceparent")
