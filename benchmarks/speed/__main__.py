"""Prints how fast the simulator and the compiler are, as Markdown tables."""

import argparse
import os
import re
from collections.abc import Sequence

from ..compile_time import __main__ as compile_time
from .tables import SECTIONS
from .workloads import FULL_ROWS, LEAST_ROWS, WORKLOADS


def main(argv: Sequence[str] | None = None) -> None:
    every = [*SECTIONS, "compile"]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=every, default=every, help="sections to print")
    parser.add_argument(
        "-k", default="", metavar="REGEX", help=f"only these of {', '.join(WORKLOADS)}"
    )
    parser.add_argument("--small", action="store_true", help="an eighth of the sizes in the tables")
    flags = parser.parse_args(argv)
    names = [name for name in WORKLOADS if re.search(flags.k, name)]
    if not names:
        parser.error(f"no kernel matches {flags.k!r}")
    os.environ["TRITON_DEFAULT_BACKEND"] = "tilenpu"
    for section in flags.only:
        if section == "compile":
            compile_time.main([])
            continue
        print(f"{SECTIONS[section].__doc__}:\n")
        SECTIONS[section](names, LEAST_ROWS if flags.small else FULL_ROWS)
        print()


if __name__ == "__main__":
    main()
