"""Encodes images and PDFs in a format and size that every provider accepts."""

from base64 import b64encode
from functools import lru_cache
from io import BytesIO

from runners.harnesses.base import Attachment

# Anthropic's limits are the tightest: 5 MB once encoded, and this edge when images are many.
MAX_BYTES = 3_700_000
MAX_EDGE = 2000
FORMATS = {"PNG", "JPEG", "GIF", "WEBP"}


def is_image(attachment: Attachment) -> bool:
    return attachment.content_type.startswith("image/")


def to_base64(attachment: Attachment) -> tuple[str, str]:
    """Returns the media type, and the data in base64."""
    media_type, data = attachment.content_type, attachment.data
    if is_image(attachment):
        media_type, data = _within_limits(media_type, data)
    return media_type, b64encode(data).decode()


def data_url(attachment: Attachment) -> str:
    return "data:{};base64,{}".format(*to_base64(attachment))


def _within_limits(media_type: str, data: bytes) -> tuple[str, bytes]:
    from PIL import Image

    try:
        image = Image.open(BytesIO(data))
        if image.format in FORMATS and max(image.size) <= MAX_EDGE and len(data) <= MAX_BYTES:
            return Image.MIME[image.format], data  # The file's extension is often wrong.
        return "image/jpeg", _downscale(data)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return media_type, data  # The provider may read what Pillow cannot.


@lru_cache(maxsize=8)  # Every step of a session sends its images again.
def _downscale(data: bytes) -> bytes:
    from PIL import Image, ImageOps

    image = Image.open(BytesIO(data))
    image.thumbnail((MAX_EDGE, MAX_EDGE))
    upright = ImageOps.exif_transpose(image).convert("RGBA")
    flat = Image.new("RGB", upright.size, "white")
    flat.paste(upright, mask=upright)
    flat.save(result := BytesIO(), "JPEG", quality=85)
    return result.getvalue()
