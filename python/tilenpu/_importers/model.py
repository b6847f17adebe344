"""What an importer hands to the compiler."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

from tilenpu._driver.source import Source

if TYPE_CHECKING:
    import numpy as np

Array: TypeAlias = "np.ndarray[Any, Any]"


@dataclass(frozen=True)
class Interface:
    """What a model says of its inputs and outputs that linalg's types do not."""

    input_names: tuple[str, ...] = ()
    input_dtypes: tuple[str, ...] = ()
    """NumPy's names. Integers in the IR have no sign."""
    output_dtypes: tuple[str, ...] = ()
    listing: Source | None = None
    """The text that locations point into, for a model whose file is not text."""


@dataclass(frozen=True)
class Model:
    source: Source
    """A function on tensors."""
    weights: tuple[Array, ...] = ()
    """The values of its last arguments, which thereby never pass through text."""
    interface: Interface = field(default_factory=Interface)
