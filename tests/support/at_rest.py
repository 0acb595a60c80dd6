"""What someone could read from a data folder without its secret key."""

import gzip


def stored_bytes(folder):
    """Every file, with archives decompressed."""
    files = (path.read_bytes() for path in folder.rglob("*") if path.is_file())
    return b"".join(gzip.decompress(each) if each[:2] == b"\x1f\x8b" else each for each in files)
