"""The standard pipeline: one list of passes from each level to the next."""

from tilenpu._driver import Step
from tilenpu._options import Options


def triton_to_tile(options: Options) -> list[Step]:
    """Tensors of pointers become bounded, strided accesses. No chip is in sight."""
    return []


def tile_to_hivm(options: Options) -> list[Step]:
    """Tiles are fitted to the chip, and become the ops that it has."""
    return []


def finish_hivm(options: Options) -> list[Step]:
    """Tensors become buffers, buffers get addresses, and pipes are synchronised."""
    return []
