"""An OTLP/HTTP receiver on loopback, which decodes with the protocol's own definitions.

Debian and conda-forge have no collector, and conda-forge's Jaeger is older than its OTLP support.
"""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.waiting import until


class Collector(ThreadingHTTPServer):
    """While `answering` is clear, it reads requests and leaves them hanging."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.spans, self.requests, self.answering = [], [], threading.Event()
        self.answering.set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.answering.set()
        self.shutdown()
        self.server_close()

    def trace_of(self, session_id, count):
        """The spans of the session's traces, in order of their start, once there are `count`."""

        def found():
            spans = sorted(self.spans, key=lambda span: span.start)
            own = [s for s in spans if s.attributes["gen_ai.conversation.id"] == session_id]
            return [s for s in spans if s.trace in {each.trace for each in own}]

        until(lambda: len(found()) >= count, lambda: f"{count} spans:\n{outline(found())}")
        return found()


def outline(spans):
    """The names of spans, each indented under its parent."""

    def lines(level, depth):
        for span in level:
            yield "  " * depth + span.name
            yield from lines([each for each in spans if each.parent == span.id], depth + 1)

    ids = {span.id for span in spans}
    return "\n".join(lines([span for span in spans if span.parent not in ids], 0))


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.requests.append(SimpleNamespace(headers=self.headers, body=body))
        self.server.answering.wait()
        if (self.path, self.headers["Content-Type"]) != ("/v1/traces", "application/x-protobuf"):
            return self.send_error(404)
        for batch in ExportTraceServiceRequest.FromString(body).resource_spans:
            spans = [span for scope in batch.scope_spans for span in scope.spans]
            self.server.spans += [_span(span, batch.resource) for span in spans]
        self.send_response(200)
        return self.end_headers()

    def log_message(self, *args):
        pass


def _span(span, resource):
    return SimpleNamespace(
        name=span.name,
        trace=span.trace_id.hex(),
        id=span.span_id.hex(),
        parent=span.parent_span_id.hex(),
        start=span.start_time_unix_nano,
        end=span.end_time_unix_nano,
        failed=span.status.code == span.status.STATUS_CODE_ERROR,
        attributes=_attributes(span),
        resource=_attributes(resource),
    )


def _attributes(holder):
    return {each.key: _value(each.value) for each in holder.attributes}


def _value(value):
    kind = value.WhichOneof("value")
    found = getattr(value, kind)
    return list(map(_value, found.values)) if kind == "array_value" else found
