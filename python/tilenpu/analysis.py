"""Effects, aliasing, dependences, liveness and indices. docs/pass-api.md describes them.

An analysis describes a function as it was when the analysis was made, and errs on the safe side.
"""

from tilenpu._analysis.effects import Access, accesses
from tilenpu._analysis.integers import symbolic, variable
from tilenpu._analysis.queries import Aliasing, Dependence, Dependences, Hazards, Liveness
from tilenpu._analysis.symbolic import Range, Symbolic

__all__ = [
    "Access",
    "Aliasing",
    "Dependence",
    "Dependences",
    "Hazards",
    "Liveness",
    "Range",
    "Symbolic",
    "accesses",
    "symbolic",
    "variable",
]
