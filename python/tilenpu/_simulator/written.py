"""Which of a kernel's arrays may overlap at no risk, as it only reads them."""

from tilenpu._analysis.hazards import Hazards, accesses_in
from tilenpu._hivm.abi import parameter_of
from tilenpu._ir import blocks_of, kernels
from tilenpu_dialects import syntax


def arrays_only_read(tile_ir: str) -> set[str]:
    """Their names. An argument that has none, or that shares it with a written one, is left out."""
    module = syntax.parse(tile_ir, "tile")
    names, written = set[str | None](), set[str | None]()
    for kernel in kernels(module.operation):
        hazards, writes = Hazards(kernel), (each for each in accesses_in([kernel]) if each.writes)
        arrays = {array for access in writes for array in hazards.arrays_of(access)}
        for argument in blocks_of(kernel)[0].arguments:
            is_written = None in arrays or argument in arrays
            (written if is_written else names).add(parameter_of(argument).name)
    return {name for name in names - written if name}
