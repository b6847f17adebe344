"""The flags that load plugins, and put their passes into the standard pipeline."""

import argparse
import faulthandler
import os
import sys

from tilenpu._driver import plugins
from tilenpu._driver.edits import KINDS, variable_of
from tilenpu._driver.pass_options import options_of
from tilenpu._driver.passes import registered_passes, summary_of
from tilenpu._driver.vendor import ALIASES
from tilenpu_tools._command import Parser, warn

_PLACES = dict(zip(KINDS, ("before", "in place of", "after"), strict=True))


def add_plugin_flag(parser: Parser) -> None:
    parser.add_argument(
        "--load-pass-plugin",
        "--load-dialect-plugin",
        metavar="FILE.py",
        action="append",
        default=[],
        help="register the passes and dialects that a Python file defines",
    )


def add_insertion_flags(parser: Parser) -> None:
    for kind, place in _PLACES.items():
        parser.add_argument(
            f"--{kind.replace('_', '-')}",
            metavar="PASS=NEW,...",
            action="append",
            default=[],
            help=f"run other passes {place} one of the standard pipeline",
        )


def load_plugins(flags: argparse.Namespace) -> None:
    if flags.load_pass_plugin and sys.__stderr__ and not faulthandler.is_enabled():
        faulthandler.enable(sys.__stderr__)  # using an erased op crashes MLIR: this shows the line
    plugins.load_from_environment()
    for path in flags.load_pass_plugin:
        plugins.load_plugin(path)


def insertions(flags: argparse.Namespace) -> dict[str, str]:
    """The options that the flags give."""
    given = {kind: ";".join(getattr(flags, kind)) for kind in KINDS if getattr(flags, kind)}
    if flags.load_pass_plugin and not (given or any(map(os.environ.get, map(variable_of, KINDS)))):
        warn("a plugin's passes run only where --insert-before or --insert-after puts them")
    return given


def describe_passes(only_plugins: bool = False) -> str:
    plugins.load_installed()
    lines = []
    for name, pass_type in registered_passes().items():
        if only_plugins and plugins.is_built_in(pass_type):
            continue
        aliases = [alias for alias, ours in ALIASES.items() if ours == name]
        lines.append("  " + ", ".join(f"--{each}" for each in (name, *aliases)))
        lines.append(f"        {summary_of(pass_type)}".rstrip())
        lines += (
            f"        {key}={option.values}: {option.help}".rstrip(": ")
            for key, option in options_of(pass_type).items()
        )
    return "\n".join(filter(None, lines))


def print_help_with_plugins(parser: Parser) -> None:
    print(parser.format_help(), end="")
    if described := describe_passes(only_plugins=True):
        print(f"\npasses of plugins:\n{described}")
