"""The standard pipelines, under the names that tilenpu-opt knows them by."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

from tilenpu._driver import Pass, option
from tilenpu._driver.runner import Instrument
from tilenpu._support.errors import CompileError
from tilenpu._targets import DEFAULT_WARPS
from tilenpu_dialects.mlir import ir


@dataclass(frozen=True)
class StandardPipeline(Pass):
    """Its passes depend on the input and on whether tiles fit, so they are no fixed list."""

    stage: ClassVar[str]

    def run(self, module: ir.Operation, instruments: Iterable[Instrument] = ()) -> None:
        from tilenpu._compile.lowering import choose_target, lower
        from tilenpu._compile.options import Options
        from tilenpu._compile.recognition import is_whole_program
        from tilenpu._hivm.levels import Level

        options = Options.parse({name: None if v == "" else v for name, v in vars(self).items()})
        target, wanted = choose_target(module, None), Level[self.stage]
        if not is_whole_program(module):
            if wanted not in lower(module, target, options, instruments):  # stops there
                raise CompileError.at(module, f"'{self.name}' cannot raise HIVM to 'tile'")
        elif wanted is Level.TILE:
            from tilenpu._runtime.host.build import split_into_kernels

            split_into_kernels(module, target, options, instruments)
        else:
            message = "a whole program becomes several modules: use tilenpu-compile --emit=hivm"
            raise CompileError.at(module, message)


@dataclass(frozen=True)
class LowerToTile(StandardPipeline, name="lower-to-tile"):
    """The standard pipeline from Triton IR, linalg or a whole program to `tile`."""

    stage = "TILE"


@dataclass(frozen=True)
class LowerToHivm(StandardPipeline, name="lower-to-hivm"):
    """The standard pipeline from a kernel of any level to finished HIVM."""

    stage = "HIVM"

    multibuffer: bool = option(True, "give tiles two buffers")
    split_tiles: bool = option(True, "split tiles that do not fit")
    compile_mode: str = option("", "simd, simt_only or unstructured_in_simt (default: by chip)")
    num_warps: int = option(DEFAULT_WARPS, "the most warps of a SIMT function")
    inject_barrier_all: bool = option(False, "a barrier after every op")
    keep_tiles: bool = option(False, "merge no programs, and leave tiles and loops as written")


PIPELINES = (LowerToTile.name, LowerToHivm.name)
