"""Testing passes with lit and FileCheck."""

import os
import sysconfig
from typing import Any

from tilenpu._driver.vendor import tool_folder

__all__ = ["configure_lit"]


def configure_lit(config: Any, config_file: str | os.PathLike[str]) -> None:
    """All that a `lit.cfg.py` needs: `configure_lit(config, __file__)`.

    The `.mlir`, `.ttir` and `.test` files below it, outside folders named `Inputs`, become tests.
    They run this environment's commands, with caches of their own. `FileCheck` is PyPI's, and
    the feature `bishengir` says that the vendor's tools are on the path.
    """
    import lit.formats

    config.test_source_root = os.path.dirname(os.path.abspath(config_file))
    config.test_exec_root = config.test_exec_root or config.test_source_root
    config.name = os.path.basename(config.test_source_root)
    config.test_format = lit.formats.ShTest()  # its shell has `not` and `env` built in
    config.suffixes = [".mlir", ".ttir", ".test"]
    config.excludes = ["Inputs", "Output"]
    config.substitutions.append((r"(?<![\w/.-])FileCheck\b", "filecheck"))

    folders = [sysconfig.get_path("scripts")]
    if vendor := tool_folder():
        config.available_features.add("bishengir")
        folders.append(str(vendor))
    config.environment["PATH"] = os.pathsep.join([*folders, config.environment["PATH"]])
    for cache in ("TILENPU_CACHE_DIR", "TRITON_CACHE_DIR"):
        config.environment[cache] = os.path.join(config.test_exec_root, "Output", cache.lower())
