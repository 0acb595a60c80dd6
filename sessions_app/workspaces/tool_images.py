"""Images that tools return for the model to see.

An output names each image in a marker. So an image stays with its output through a fork or the
inbox, and a policy that denies or rewrites the output removes the image with it.
"""

import io
import re
import secrets

from files import blobs, kinds
from files.models import File
from omnigent.core.errors import TooLarge
from sessions_app.lifecycle.leases import Lease
from sessions_app.models import Session
from sessions_app.usage import quotas

MARKER = re.compile(r"\[Image: (image-[0-9a-f]{16}\.[a-z]+)\]")


def store(lease: Lease, content_type: str, data: bytes) -> str:
    """Returns the text that stands for the image in the tool's output."""
    if kinds.kind_of(content_type) is not kinds.Kind.IMAGE:
        return f"[An image of type {content_type[:100]}, which a model cannot read]"
    if len(data) > (limit := kinds.LIMITS[kinds.Kind.IMAGE]):
        return f"[An image larger than the limit of {limit // kinds.MIB} MiB]"
    name = f"image-{secrets.token_hex(8)}.{content_type.removeprefix('image/')}"
    file = File(name=name, content_type=content_type, size=len(data), from_tool=True)
    file.session_id = lease.session.id
    try:
        with blobs.saved(io.BytesIO(data)) as file.blob, lease.tx():
            quotas.require_storage(lease.session.owner_id, file)
            file.save(force_insert=True)
    except TooLarge as error:
        return f"[An image that was not stored: {error.message}]"
    return f"[Image: {name}]"


def find(session: Session, names: list[str]) -> dict[str, File]:
    return {file.name: file for file in session.files.filter(from_tool=True, name__in=names)}
