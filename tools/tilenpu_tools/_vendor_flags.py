"""The flags of bishengir-compile: those that we honour, and those that change nothing here."""

import argparse
from typing import Any, NamedTuple

from tilenpu._driver.pass_options import BOOLEANS
from tilenpu._support.errors import CompileError
from tilenpu_tools._command import Parser, warn


class _Honoured(NamedTuple):
    help: str
    if_true: dict[str, Any]
    if_false: dict[str, Any]


def _without(name: str) -> dict[str, Any]:
    return {"replace_pass": f"{name}="}


_HONOURED = {
    "enable-auto-multi-buffer": _Honoured(
        "overlap copies and computation (default: true)", {}, {"multibuffer": False}
    ),
    "enable-auto-bind-sub-block": _Honoured(
        "use both vector cores in mixed kernels (default: true)",
        {},
        _without("tile-share-vector-work"),
    ),
    "enable-hivm-inject-barrier-all-sync": _Honoured(
        "a barrier after every op, for debugging", {"inject_barrier_all": True}, {}
    ),
    "enable-tuning-mode": _Honoured(
        "tiles that do not fit are an error, and are not split", {"split_tiles": False}, {}
    ),
    "disable-hivm-auto-inject-sync": _Honoured(
        "insert no flags within a core", _without("hivm-inject-sync"), {}
    ),
    "disable-auto-inject-block-sync": _Honoured(
        "insert no flags between cores", _without("hivm-inject-block-sync"), {}
    ),
    "pure-simt": _Honoured(
        "the same as --compile-mode=simt_only", {"compile_mode": "simt_only"}, {}
    ),
}
# They say what the input is, which the input shows.
_DESCRIBE_INPUT = ("enable-hfusion-compile", "enable-hivm-compile", "enable-triton-kernel-compile")

# The others tune passes that are not ours. These have a value, which may be the next word.
_WITH_VALUES = [
    "append-bisheng-options",
    "block-dim",
    "cube-tiling-tuning",
    "hivmc-args",
    "hivmc-version",
    "inject-ir-after",
    "inject-ir-before",
    "inject-ir-from-file",
    "link-aicore-bitcode",
    "max-reduction-split",
    "save-temps",
    "set-cv-pipeline-mode",
    "set-workspace-multibuffer",
    "shared-mem-dynamic-size",
    "simt-stack-limit",
    "simt-vf-dynamic-size",
    "threads-per-warp",
    "tile-mix-cube-loop",
    "tile-mix-vector-loop",
    "triton-metadata-output",
    "vf-fusion-mode",
]
_PREFIXES = (
    *("enable-", "disable-", "ensure-", "limit-auto-", "hfusion-", "hivm-", "mlir-", "proton-"),
    *("simt-", "super-block-", "custom-ai", "allow-unregistered-dialect", "color", "k-tile-size"),
    *("inline-quant-scale-in-fixpipe", "only-run-hivm-pipeline", "partition-and-bind-sub-block"),
    *("plan-memory-strategy", "print-pass-id", "reg-based", "save-linked-ir", "skip-scope"),
    "use-dpx",
)


class _ChangesNothing(argparse.Action):
    def __call__(self, *_: Any) -> None:
        warn(f"{self.option_strings[0]} changes nothing here")


def add_vendor_flags(parser: Parser) -> None:
    for name, honoured in _HONOURED.items():
        parser.add_switch(f"--{name}", default=None, help=honoured.help)
    for when in ("before", "after"):
        parser.add_argument(
            f"--bishengir-print-ir-{when}",
            dest=f"mlir_print_ir_{when}",
            action="extend",
            type=lambda names: names.split(","),
            help=argparse.SUPPRESS,
        )
    for name in _WITH_VALUES:
        parser.add_argument(f"--{name}", action=_ChangesNothing, help=argparse.SUPPRESS)


def vendor_options(flags: argparse.Namespace, given: dict[str, Any]) -> dict[str, Any]:
    """The given options of ours, and those that the vendor's flags stand for."""
    options = dict(given)
    for name, honoured in _HONOURED.items():
        if (value := getattr(flags, name.replace("-", "_"))) is not None:
            for key, new in (honoured.if_true if value else honoured.if_false).items():
                is_list = key == "replace_pass" and key in options
                options[key] = f"{options[key]};{new}" if is_list else new
    return options


def accept_others(flags: list[tuple[str, str]]) -> None:
    for name, value in flags:
        if not name.startswith(_PREFIXES):
            raise CompileError(f"unknown flag '--{name}'")
        stops_early = name == "enable-hivm-compile" and not BOOLEANS.get(value.lower())
        if name not in _DESCRIBE_INPUT or stops_early:
            warn(f"--{name} changes nothing here")
