"""The flags of `tilenpu-run` that are for Ascend C."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from tilenpu._support.errors import Error
from tilenpu_tools._command import Parser

if TYPE_CHECKING:
    from tilenpu._ascendc.unit import Unit


def add_flags(parser: Parser) -> None:
    parser.add_argument(
        "-D", action="append", default=[], metavar="NAME[=VALUE]", help="a macro for Ascend C"
    )
    parser.add_argument(
        "-I", action="append", default=[], type=Path, metavar="DIR", help="a folder of its headers"
    )
    parser.add_argument("--kernel", metavar="NAME", help="which of its kernels to launch by itself")
    parser.add_argument(
        "--cce-auto-sync",
        choices=["on", "off"],
        help="whether to add the flags that Huawei's compiler would (default: on)",
    )


def unit_of(flags: argparse.Namespace) -> Unit | None:
    """None if the file is not Ascend C."""
    from tilenpu._runtime.program import is_cpp

    if not is_cpp(flags.file):
        if flags.D or flags.I or flags.kernel or flags.cce_auto_sync:
            raise Error("-D, -I, --kernel and --cce-auto-sync are for Ascend C")
        return None
    from tilenpu._ascendc.unit import Options, Unit

    parts = (define.partition("=") for define in flags.D)
    defines = {name: value if equals else 1 for name, equals, value in parts}
    auto_sync = flags.cce_auto_sync and flags.cce_auto_sync == "on"
    return Unit(flags.file, flags.target, Options(flags.kernel, defines, flags.I, auto_sync))
