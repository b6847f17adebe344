"""The `outlined` dialect: a call of a vector or SIMT function, while buffers are being decided."""

from __future__ import annotations

from collections.abc import Iterable

from tilenpu_dialects import hivm
from tilenpu_dialects.base import (
    Attr,
    Dialect,
    Effect,
    Flag,
    Operands,
    Results,
    attrs,
    require,
    types,
)
from tilenpu_dialects.mlir import ir

FUNCTION = "outlined.function"
"""The unit attribute of a `func.func` that an `outlined.call` runs."""

MOST_OPERANDS = 64
"""Of each kind. IRDL needs a bound on how many types a variadic field may mix."""


class Outlined(Dialect, name="outlined"):
    """Says what `func.call` cannot: which operands the callee reads, and which it writes."""


class CallOp(hivm.StructuredOp, dialect=Outlined, name="call"):
    """Runs a function as one instruction of the vector pipe.

    The callee takes `ins`, which it only reads; `updates`, which it may write as well; and
    `outs`, whose old contents it ignores. It sees each tensor as a dense buffer in UB.
    `overwrites` lists pairs of positions in `outs` and in `ins` that may be the same bytes.
    `fence` says that other blocks may take the call as a sign that earlier accesses are done.

    %y = outlined.call @f ins(%x, %s : tensor<64xf32>, f32) outs(%e : tensor<64xf32>)
           -> tensor<64xf32>
    """

    src = Operands(mixed=MOST_OPERANDS)
    updates = Operands(types.MEMREF | types.SCALAR, mixed=MOST_OPERANDS)
    dst = Operands(types.SHAPED, mixed=MOST_OPERANDS)
    result_tensors = Results(types.TENSOR, mixed=MOST_OPERANDS)
    callee = Attr(attrs.SYMBOL)
    overwrites = Attr(attrs.I64_ARRAY, ())
    fence = Flag()

    format = """$callee (`ins` `(` $src^ `:` type($src) `)`)?
        (`updates` `(` $updates^ `:` type($updates) `)`)? (`outs` `(` $dst^ `:` type($dst) `)`)?
        (`overwrites` `=` $overwrites^)? attr-dict (`->` type($result_tensors)^)?"""
    spaces = dict.fromkeys(("src", "updates"), (hivm.AddressSpace.UB, hivm.AddressSpace.GM))
    writes_without_results = False

    @property
    def pipe(self) -> hivm.Pipe:
        return hivm.Pipe.V

    @property
    def core_type(self) -> hivm.CoreType:
        return hivm.CoreType.VECTOR

    def accesses(self) -> list[hivm.OperandUse]:
        read, written = self.operand_indices("src"), self.operand_indices("dst")
        return [
            hivm.OperandUse(value, index, index not in written, index not in read, self.pipe)
            for index, value in enumerate(self.operands)
            if isinstance(value.type, ir.ShapedType)
        ]

    def effects(self) -> Iterable[tuple[Effect, ir.Value | None]]:
        return [*super().effects(), *([(Effect.FENCE, None)] if self.fence else [])]

    def overwritable(self, output: int) -> list[ir.Value]:
        """The inputs whose addresses that output may take. None is passed a second time."""
        sources, pairs = self.src, list(self.overwrites)
        paired = (sources[i] for o, i in zip(pairs[::2], pairs[1::2], strict=True) if o == output)
        return [source for source in paired if sources.count(source) == 1]

    def verify_operands(self) -> None:
        pairs = list(self.overwrites)
        require(
            len(pairs) % 2 == 0
            and all(0 <= position < len(self.dst) for position in pairs[::2])
            and all(0 <= position < len(self.src) for position in pairs[1::2]),
            "'overwrites' must list pairs of a position in 'outs' and one in 'ins'",
        )
