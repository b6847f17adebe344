"""Runs the RUN lines of the .mlir files here, with the tools of the current environment."""

import os
import sysconfig
from importlib.util import find_spec
from pathlib import Path

import lit.formats

config, lit_config = globals()["config"], globals()["lit_config"]

config.name = "tilenpu"
config.test_format = lit.formats.ShTest()  # its shell has `not` and `env` built in
config.suffixes = [".mlir", ".ttir", ".test"]
config.excludes = ["Inputs"]
config.test_source_root = str(Path(__file__).parent)
config.test_exec_root = lit_config.params.get(
    "output", str(Path(__file__).parents[1] / "build/lit")
)
config.substitutions.append((r"\bFileCheck\b", "filecheck"))

tool_folders = [sysconfig.get_path("scripts")]
if vendor := find_spec("ascendnpuir"):
    config.available_features.add("bishengir")
    tool_folders.append(str(Path(vendor.origin).parent / "bin"))

config.environment["PATH"] = os.pathsep.join([*tool_folders, config.environment["PATH"]])
config.environment["TILENPU_TRACEBACK"] = "1"
for cache in ("TILENPU_CACHE_DIR", "TRITON_CACHE_DIR"):
    config.environment[cache] = os.path.join(config.test_exec_root, cache.lower())
