"""Hands finished spans to the OpenTelemetry SDK, which sends them from a thread of its own."""

import atexit
import os
import threading
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from hashlib import blake2b

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from omnigent.core.text import Json

MAX_SPAN_NAME = 200
FLUSH_SECONDS = 1  # How long a process that is exiting waits for the collector.
# A crash loses what is queued, so batches go sooner than by the SDK's defaults. They are smaller
# too, because spans with content are large.
BATCH_DEFAULTS = {"OTEL_BSP_SCHEDULE_DELAY": "500", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE": "128"}

_next_ids: ContextVar[tuple[int, int]] = ContextVar("next_ids")


@dataclass(frozen=True)
class Span:
    """Span ids are derived from the keys. A parent's key is a row's id, which any process knows."""

    key: str
    parent_key: str | None  # None for the caller's span, if there is a caller.
    operation: str
    subject: str
    started_at: datetime
    finished_at: datetime
    attributes: Json  # Those that are None are left out.
    error_type: str | None = None


class _DerivedIds(IdGenerator):
    def generate_trace_id(self) -> int:
        return _next_ids.get()[0]

    def generate_span_id(self) -> int:
        return _next_ids.get()[1]


@cache
def provider() -> TracerProvider:
    """It is not the global provider, which libraries and `callable` tools would write to."""
    for name, value in BATCH_DEFAULTS.items():
        os.environ[name] = os.environ.get(name) or value
    resource = Resource.create({"service.name": "omnigent"}).merge(OTELResourceDetector().detect())
    made = TracerProvider(resource=resource, id_generator=_DerivedIds(), shutdown_on_exit=False)
    try:
        made.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    except (ValueError, OSError) as error:
        raise SystemExit(f"An OTEL_ variable is invalid: {error}") from None
    _flush_at_exit(made)
    return made


def _flush_at_exit(made: TracerProvider) -> None:
    """The SDK would wait 30 s for a dead collector. Python 3.12 starts no thread during exit."""
    exiting = threading.Event()

    def flush() -> None:
        exiting.wait()
        made.shutdown()

    thread = threading.Thread(target=flush, name="traces", daemon=True)
    thread.start()
    atexit.register(thread.join, FLUSH_SECONDS)
    atexit.register(exiting.set)  # The last one registered runs first.


def parse(traceparent: str | None) -> trace.SpanContext:
    """The result's `is_valid` is false for a missing or malformed header."""
    context = TraceContextTextMapPropagator().extract({"traceparent": traceparent or ""})
    return trace.get_current_span(context).get_span_context()


def send(root_id: str, traceparent: str | None, span: Span) -> None:
    """Queue a span of this tree. It never waits: a full queue drops its oldest span."""
    caller = parse(traceparent)
    trace_id = caller.trace_id if caller.is_valid else _derive(root_id, 16)
    name = f"{span.operation} {span.subject}"[:MAX_SPAN_NAME]
    # Ask as for the tree's first span, so that a trace is kept or dropped as a whole.
    if not provider().sampler.should_sample(_under(caller), trace_id, name).decision.is_sampled():
        return
    parent = caller
    if span.parent_key:
        sampled = trace.TraceFlags(trace.TraceFlags.SAMPLED)
        parent = trace.SpanContext(trace_id, _derive(span.parent_key, 8), False, sampled)
    attributes = {
        "gen_ai.operation.name": span.operation,
        "error.type": span.error_type,
        **span.attributes,
    }
    _next_ids.set((trace_id, _derive(span.key, 8)))
    started = _tracer().start_span(
        name,
        _under(parent),
        trace.SpanKind.CLIENT if span.operation == "chat" else trace.SpanKind.INTERNAL,
        {key: value for key, value in attributes.items() if value is not None},
        start_time=_nanoseconds(span.started_at),
    )
    if span.error_type:
        started.set_status(trace.StatusCode.ERROR)
    started.end(_nanoseconds(max(span.started_at, span.finished_at)))  # Clocks may differ.


@cache
def _tracer() -> trace.Tracer:
    return provider().get_tracer("omnigent")


def _under(parent: trace.SpanContext) -> Context:
    return trace.set_span_in_context(trace.NonRecordingSpan(parent), Context())


def _derive(key: str, size: int) -> int:
    return int.from_bytes(blake2b(key.encode(), digest_size=size).digest())


def _nanoseconds(time: datetime) -> int:
    return round(time.timestamp() * 1e6) * 1000
