"""Prints how long the compiler takes, as Markdown tables."""

import argparse
import importlib.util
import os
import re
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
import timeit
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import tilenpu

from .. import markdown

HERE = Path(__file__).parent
INPUTS = sorted(HERE.glob("inputs/*.mlir"))
MACHINES = {
    "910B": ("Ascend910B1", None),
    "950": ("Ascend950PR_9589", None),
    "950 SIMT": ("Ascend950PR_9589", "simt_only"),
}
VENDOR_FLAGS = (
    *("--target=Ascend910B1", "--enable-auto-multi-buffer=true"),
    *("--enable-hfusion-compile=true", "--enable-triton-kernel-compile=true"),
)
_WITH_COLLECTIONS = "import gc; gc.enable()"  # which timeit turns off


def vendor(flags: argparse.Namespace) -> None:
    """Milliseconds from linalg to HIVM for the 910B"""
    if (package := importlib.util.find_spec("ascendnpuir")) is None:
        print("This needs the package ascendnpu-ir.")
        return
    compiler = Path(package.origin).parent / "bin" / "bishengir-compile"
    markdown.heading("Kernel", "tilenpu.compile", "bishengir-compile", "Ratio")
    ratios = []
    for path in INPUTS:
        ours = _least(partial(_compile, path, *MACHINES["910B"]))
        theirs = _least(partial(_compile_by_vendor, compiler, path))
        ratios.append(ours / theirs)
        markdown.row(path.stem, f"{ours * 1e3:.0f}", f"{theirs * 1e3:.0f}", f"{ratios[-1]:.2f}")
    markdown.row("Geometric mean", "", "", f"{statistics.geometric_mean(ratios):.2f}")


def launch(flags: argparse.Namespace) -> None:
    """Seconds for the first launch of attention in a process"""
    markdown.heading("Machine", "Empty caches", "Compiled by an earlier process")
    for label, machine in MACHINES.items():
        runs = [_first_launches(*machine) for _ in range(3)]
        markdown.row(label, *(f"{min(times):.2f}" for times in zip(*runs, strict=True)))


def commands(flags: argparse.Namespace) -> None:
    """Seconds for a command on inputs/add.mlir"""
    markdown.heading("Command", "Time")
    for name, *words in (["opt"], ["opt", "--canonicalize"], ["compile", "--emit=hivm"]):
        tool = Path(sysconfig.get_path("scripts"), f"tilenpu-{name}")
        command = [tool, HERE / "inputs" / "add.mlir", *words]
        seconds = _least(partial(subprocess.run, command, check=True, capture_output=True))
        markdown.row(f"`{' '.join([tool.name, *words])}`", f"{seconds:.2f}")


def growth(flags: argparse.Namespace) -> None:
    """CPU seconds from Triton IR to HIVM, and the factor for ten times the copies"""
    from .growth import KERNELS, triton_ir

    markdown.heading(f"{flags.copies} copies of", *MACHINES)
    for kernel in (each for each in KERNELS if re.search(flags.k, each.__name__)):
        short, long = (triton_ir(kernel, n) for n in (flags.copies, 10 * flags.copies))
        cells = [_growth_on(machine, short, long) for machine in MACHINES.values()]
        markdown.row(kernel.__name__.replace("_", " "), *cells)


SECTIONS = {section.__name__: section for section in (vendor, launch, commands, growth)}


def _compile(source: str | Path, target: str, mode: str | None) -> str:
    return tilenpu.compile(source, target, cache=False, compile_mode=mode).ir("hivm")


def _growth_on(machine: tuple[str, str | None], short: str, long: str) -> str:
    """Short runs on both sides of the long one, so that a busy machine slows both alike."""

    def seconds(source: str, runs: int) -> float:
        run = partial(_compile, source, *machine)
        return timeit.timeit(run, _WITH_COLLECTIONS, time.process_time, runs) / runs

    seconds(short, 1)  # which imports the machine's passes
    before, between, after = seconds(short, 2), seconds(long, 1), seconds(short, 2)
    mean = (before + after) / 2
    return f"{mean:.2f}, x {between / mean:.1f}"


def _compile_by_vendor(compiler: Path, source: Path) -> None:
    """It stops at finished HIVM, where its back end would start, which the package lacks."""
    with tempfile.TemporaryDirectory() as folder:
        command = [compiler, source.resolve(), *VENDOR_FLAGS, "-o", "kernel.o"]
        done = subprocess.run(command, capture_output=True, text=True, cwd=folder)
    if "hivmc run fails" not in done.stderr:
        raise RuntimeError(f"bishengir-compile did not stop at its back end:\n{done.stderr}")


def _first_launches(target: str, mode: str | None) -> list[float]:
    """Of two processes, one after the other, that share new caches."""
    module = f"{__package__}.first_launch"
    command = [sys.executable, "-m", module, target, *filter(None, [mode])]
    with tempfile.TemporaryDirectory() as cache:
        settings = os.environ | {"TRITON_CACHE_DIR": cache, "TILENPU_CACHE_DIR": cache}
        return [float(subprocess.check_output(command, env=settings)) for _ in range(2)]


def _least(run: Callable[[], object]) -> float:
    return min(timeit.repeat(run, _WITH_COLLECTIONS, number=1, repeat=5))


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.compile_time", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS, help="sections")
    parser.add_argument("-k", default="", metavar="REGEX", help="only these kernels of growth.py")
    parser.add_argument("--copies", type=int, default=10, help="of the work in a short kernel")
    flags = parser.parse_args(argv)
    os.environ["TRITON_DEFAULT_BACKEND"] = "tilenpu"
    for name in flags.only:
        print(f"{SECTIONS[name].__doc__}:\n")
        SECTIONS[name](flags)
        print()


if __name__ == "__main__":
    main()
