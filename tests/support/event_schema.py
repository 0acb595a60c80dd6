"""Checks stream events against the schema that the server publishes."""

from functools import cache

from jsonschema import Draft202012Validator

from sessions_app.api.openapi.document import document


def published_union():
    route = document()["paths"]["/v1/sessions/{session_id}/stream"]["get"]
    reference = route["responses"]["200"]["content"]["text/event-stream"]["schema"]["$ref"]
    return document()["components"]["schemas"][reference.rpartition("/")[2]]


@cache
def _validator(type_):
    """As a generated client does, it picks the schema by the discriminator."""
    reference = published_union()["discriminator"]["mapping"][type_]
    closed = {"$ref": reference, "unevaluatedProperties": False}
    return Draft202012Validator(closed | {"components": document()["components"]})


def problems(events):
    """Returns each way in which the events differ from their schemas, extra fields included."""
    bodies = [{key: value for key, value in event.items() if key != "id"} for event in events]
    return [
        f"{body['type']} {error.json_path}: {error.message}"
        for body in bodies
        if body["type"] != "[DONE]"
        for error in _validator(body["type"]).iter_errors(body)
    ]
