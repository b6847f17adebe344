"""The base of the ops that run on the vector unit."""

from __future__ import annotations

from tilenpu_dialects.base import VerifyError
from tilenpu_dialects.hivm import scratch
from tilenpu_dialects.hivm.attributes import CoreType, Pipe
from tilenpu_dialects.hivm.base import StructuredOp
from tilenpu_dialects.hivm.shapes import strides_of
from tilenpu_dialects.mlir import ir


class VectorOp(StructuredOp):
    @property
    def pipe(self) -> Pipe:
        return Pipe.V

    @property
    def core_type(self) -> CoreType:
        return CoreType.VECTOR

    def verify_op(self) -> None:
        super().verify_op()
        if "temp_buffer" in self.definition.fields and self.temp_buffer is not None:
            self._verify_scratch(self.temp_buffer)

    def least_scratch_type(self) -> ir.MemRefType | None:
        """The smallest `temp_buffer` that verifies: the one that the vendor's compiler gives."""
        return self.scratch_type()

    def _verify_scratch(self, given: ir.Value) -> None:
        tiles = [access.operand.type for access in self.accesses()]
        # For other operands the vendor's figure depends on what its compiler knew of them.
        if not all(t.has_static_shape and t.rank <= 2 and strides_of(t) is None for t in tiles):
            return
        needed = self.least_scratch_type()
        if needed is None:
            return
        needed_bytes = needed.shape[0] * needed.element_type.width // 8
        given_bytes = scratch.capacity(given) * scratch.width(given) // 8
        if given_bytes < needed_bytes:
            raise VerifyError(
                f"needs a 'temp_buffer' of {needed_bytes} bytes, but has one of {given_bytes}"
            )
