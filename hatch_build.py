"""Leaves the CEL library out of a build on a Linux that it has no wheel for, such as Alpine.

An environment marker cannot tell musl from glibc, and the library has no source distribution.
"""

import sys
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface
from packaging.tags import platform_tags

CEL_PLATFORMS = {"manylinux_2_27_x86_64", "manylinux_2_26_aarch64"}


class SkipUnavailableCel(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        if sys.platform == "linux" and CEL_PLATFORMS.isdisjoint(platform_tags()):
            metadata["dependencies"] = [
                each for each in metadata["dependencies"] if not each.startswith("cel-expr-python")
            ]
