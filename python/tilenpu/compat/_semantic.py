"""Triton's type rules, loosened to Triton-Ascend's."""

import sys
from typing import Any

import triton.language as tl
from triton._C.libtriton import ir
from triton.language import semantic

from tilenpu._adapters.patches import patch

_Stock: Any = semantic.TritonSemantic[semantic.TensorTy]  # still generic, as Gluon needs


def install() -> None:
    # Triton looks the class up for each function that it compiles.
    patch("triton.language.semantic:TritonSemantic", AscendSemantic)
    patch("triton._utils:is_power_of_two", lambda size: size > 0)
    # Triton's verifier insists on powers of two. Our frontend verifies the module instead.
    patch("triton._C.libtriton:ir.OpState.verify", lambda op: True)
    if interpreter := sys.modules.get("triton.runtime.interpreter"):  # it has made its own already
        ours = AscendSemantic(interpreter.interpreter_builder)
        patch("triton.runtime.interpreter:interpreter_semantic", ours)


class AscendSemantic(_Stock):
    def arange(self, start: int, end: int, **kwargs: Any) -> tl.tensor:
        if not (isinstance(start, int) and isinstance(end, int) and 0 <= start < end < 2**31):
            return super().arange(start, end, **kwargs)  # which says what is wrong
        tile = tl.block_type(tl.int32, [end - start])
        return tl.tensor(self.builder.create_make_range(tile.to_ir(self.builder), start, end), tile)

    def logical_and(self, left: tl.tensor, right: tl.tensor) -> tl.tensor:
        return self.and_(self.cast(left, tl.int1), self.cast(right, tl.int1))

    def logical_or(self, left: tl.tensor, right: tl.tensor) -> tl.tensor:
        return self.or_(self.cast(left, tl.int1), self.cast(right, tl.int1))

    def not_(self, tile: tl.tensor) -> tl.tensor:
        """Bitwise, on any integer."""
        return self.invert(tile)

    def _str_to_dot_input_precision(self, name: str) -> Any:
        """hf32 is the cube's counterpart of tf32."""
        return super()._str_to_dot_input_precision("tf32" if name == "hf32" else name)

    def dot_scaled(
        self, lhs: Any, lhs_scale: Any, lhs_format: Any, rhs: Any, rhs_scale: Any, *others: Any
    ) -> tl.tensor:
        lhs_scale, rhs_scale = self._biased(lhs_scale), self._biased(rhs_scale)
        return super().dot_scaled(lhs, lhs_scale, lhs_format, rhs, rhs_scale, *others)

    def _biased(self, scale: Any) -> Any:
        """An int8 scale is a signed exponent, where Triton expects the bits of an e8m0."""
        if not (isinstance(scale, tl.tensor) and scale.dtype.is_int8()):
            return scale
        exponent = self.maximum(scale, self.full([], -127, tl.int8), tl.PropagateNan.NONE)
        return self.bitcast(self.add(exponent, 127, sanitize_overflow=False), tl.uint8)

    # Atomics take elements of 8 and 16 bits too.

    def atom_red_typechecking_impl(
        self, pointer: tl.tensor, value: tl.tensor, mask: tl.tensor | None, kind: str
    ) -> Any:
        if not _points_to_narrow(pointer):
            return super().atom_red_typechecking_impl(pointer, value, mask, kind)
        shape = pointer.type.get_block_shapes() if pointer.type.is_block() else []
        value = self.cast(value, pointer.dtype.element_ty)
        mask = self.to_tensor(True if mask is None else mask)
        return pointer, *(
            self.broadcast_impl_shape(x, shape) if shape else x for x in (value, mask)
        )

    def atomic_cas(
        self, pointer: tl.tensor, expected: tl.tensor, value: tl.tensor, sem: str, scope: str
    ) -> tl.tensor:
        if not _points_to_narrow(pointer):
            return super().atomic_cas(pointer, expected, value, sem, scope)
        handles = pointer.handle, expected.handle, value.handle
        order = self._str_to_sem(sem), self._str_to_scope(scope)
        return tl.tensor(self.builder.create_atomic_cas(*handles, *order), value.type)

    def atomic_max(self, pointer: tl.tensor, *operands: Any) -> tl.tensor:
        if pointer.dtype.is_ptr() and pointer.dtype.element_ty in (tl.float16, tl.bfloat16):
            return self._atomic_on_floats(ir.ATOMIC_OP.MAX, pointer, *operands)
        return super().atomic_max(pointer, *operands)

    def atomic_min(self, pointer: tl.tensor, *operands: Any) -> tl.tensor:
        if pointer.dtype.is_ptr() and pointer.dtype.element_ty in (tl.float16, tl.bfloat16):
            return self._atomic_on_floats(ir.ATOMIC_OP.MIN, pointer, *operands)
        return super().atomic_min(pointer, *operands)

    def _atomic_on_floats(
        self, kind: Any, pointer: tl.tensor, value: tl.tensor, mask: Any, sem: str, scope: str
    ) -> tl.tensor:
        pointer, value, mask = self.atom_red_typechecking_impl(pointer, value, mask, kind.name)
        handles = pointer.handle, value.handle, mask.handle
        order = self._str_to_sem(sem), self._str_to_scope(scope)
        return tl.tensor(self.builder.create_atomic_rmw(kind, *handles, *order), value.type)


def _points_to_narrow(pointer: tl.tensor) -> bool:
    writable = pointer.dtype.is_ptr() and not pointer.dtype.is_const()
    return bool(writable and pointer.dtype.element_ty.primitive_bitwidth in (8, 16))
