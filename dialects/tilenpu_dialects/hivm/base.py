"""What all HIVM ops can be asked: where they run, and what they read and write."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from tilenpu_dialects.base import Effect, Op, Results, VerifyError, require, types
from tilenpu_dialects.hivm.attributes import HIVM, AddressSpace, CoreType, Pipe, space_of
from tilenpu_dialects.hivm.shapes import verify_strides
from tilenpu_dialects.mlir import ir

# Pieces of assembly formats.
INS = "`ins` `(` $src `:` type($src) `)` "
OUTS = "`outs` `(` $dst `:` type($dst) `)` "
TEMP_BUFFER = "(`temp_buffer` `(` $temp_buffer^ `:` type($temp_buffer) `)`)? "
RESULTS = "(`->` type($result_tensors)^)?"

# Sets of element types.
FLOATS = ("f16", "f32")
ARITHMETIC = ("i16", "i32", "i64", *FLOATS)
INTEGERS = ("i8", "ui8", "i16", "ui16", "i32", "ui32", "i64", "ui64")
NUMBERS = (*INTEGERS, *FLOATS, "bf16")
FP8 = ("f8E4M3FN", "f8E5M2")
STORABLE = ("i1", *NUMBERS, *FP8)


def optional(keyword: str, field: str | None = None) -> str:
    """The format of `keyword = value`, for an attribute or an operand of a known type."""
    return f"(`{keyword}` `=` ${field or keyword}^)? "


def optional_typed(keyword: str) -> str:
    """The format of `keyword = %value : type`."""
    return f"(`{keyword}` `=` ${keyword}^ `:` type(${keyword}))? "


def optional_list(keyword: str) -> str:
    """The format of `keyword(%values : types)`."""
    return f"(`{keyword}` `(` ${keyword}^ `:` type(${keyword}) `)`)? "


class OperandUse(NamedTuple):
    """An op's use of the tile that is its operand at `position`."""

    operand: ir.Value
    position: int
    reads: bool
    writes: bool
    pipe: Pipe


class HIVMOp(Op, dialect=HIVM):
    """`pipe` executes the op, on a core of `core_type`. Some ops derive them from operands."""

    # Whether it stands for several instructions that only a compiler can choose.
    is_composite: ClassVar[bool] = False

    @property
    def holds_scalar_unit(self) -> bool:
        """Whether the vendor's routine waits for the vector pipe, and so delays all later ops."""
        return False

    @property
    def pipe(self) -> Pipe:
        return Pipe.S

    @property
    def core_type(self) -> CoreType:
        return CoreType.CUBE_OR_VECTOR

    def accesses(self) -> list[OperandUse]:
        """The tensors and memrefs whose elements the op reads or writes."""
        return []


class StructuredOp(HIVMOp):
    """An op that computes its `outs` from its other operands, on memrefs or on tensors.

    Each output that is a tensor is left as it is, and gives a result of the same type.
    """

    result_tensors = Results(types.TENSOR, mixed=1)

    writes_without_results = True

    # The field that holds the outputs.
    output_field: ClassVar[str] = "dst"
    # The legal element types of `typed_field`; empty for any.
    element_types: ClassVar[tuple[str, ...]] = ()
    typed_field: ClassVar[str] = "src"
    # Where the memrefs of each field may be, once placed. Fields not listed are in `home`.
    spaces: ClassVar[Mapping[str, tuple[AddressSpace, ...]]] = {}
    home: ClassVar[AddressSpace] = AddressSpace.UB

    def values_of(self, field: str) -> list[ir.Value]:
        operands = self.operands
        return [operands[index] for index in self.operand_indices(field)]

    @property
    def inputs(self) -> list[ir.Value]:
        """All operands, scalars too, but the outputs and the scratch buffer."""
        return [
            value
            for field in self.definition.operands
            if field.name not in (self.output_field, "temp_buffer")
            for value in field.values(self)
        ]

    @property
    def outputs(self) -> list[ir.Value]:
        return self.values_of(self.output_field)

    @property
    def reads_outputs(self) -> bool:
        """Whether what the outputs held before matters."""
        return False

    def may_overwrite(self, source: ir.Value) -> bool:
        """Whether the output may be at exactly the addresses of this input."""
        return False

    def scratch_type(self) -> ir.MemRefType | None:
        """The `temp_buffer` that the vendor's library needs for these operands, if any."""
        return None

    def pipe_of(self, field: str) -> Pipe:
        """The pipe that accesses the operands of a field."""
        return self.pipe

    def accesses(self) -> list[OperandUse]:
        operands = self.operands
        found = []
        for field, positions in self.operand_layout.items():
            for position in positions:
                if isinstance((operand := operands[position]).type, ir.ShapedType):
                    is_output = field == self.output_field
                    writes = is_output or field == "temp_buffer"
                    reads = self.reads_outputs if is_output else not writes
                    found.append(OperandUse(operand, position, reads, writes, self.pipe_of(field)))
        return found

    def effects(self) -> Iterable[tuple[Effect, ir.Value | None]]:
        for access in self.accesses():
            if isinstance(access.operand.type, ir.MemRefType):
                if access.reads:
                    yield Effect.READ, access.operand
                if access.writes:
                    yield Effect.WRITE, access.operand

    @classmethod
    def infer_results(cls, given: Mapping[str, Any]) -> list[ir.Type]:
        outputs = given[cls.output_field]
        return _tensor_types(outputs if isinstance(outputs, list) else [outputs])

    @property
    def has_final_types(self) -> bool:
        """If not, `verify_types` is left to the pass that chooses instructions."""
        return True

    def verify_types(self) -> None:
        """Checks that the chip has an instruction for these element types."""
        if self.element_types:
            for value in self.values_of(self.typed_field):
                require_element_type(self.typed_field, value, self.element_types)

    def verify_operands(self) -> None:
        """Checks what is particular to the op. Element types and address spaces are legal."""

    def verify_op(self) -> None:
        expected = _tensor_types(self.outputs)
        if expected != [result.type for result in self.results]:
            listed = ", ".join(map(str, expected)) or "none"
            raise VerifyError(f"must have a result for each tensor in 'outs': {listed}")
        if self.has_final_types:
            self.verify_types()
        for field in self.definition.operands:
            for value in field.values(self):
                self._verify_placement(field.name, value.type)
        self.verify_operands()

    def _verify_placement(self, field: str, type: ir.Type) -> None:
        if not isinstance(type, ir.MemRefType) or type.memory_space is None:
            return
        allowed = self.spaces.get(field, (self.home,))
        space = space_of(type)
        if space not in allowed:
            names = " or ".join(space.value for space in allowed)
            found = space.value if space else type.memory_space
            raise VerifyError(f"needs '{field}' in {names}, but it is in {found}")
        if space is not AddressSpace.GM:
            verify_strides(field, type, written=field == self.output_field)


def _tensor_types(values: Iterable[ir.Value]) -> list[ir.Type]:
    return [value.type for value in values if isinstance(value.type, ir.RankedTensorType)]


def element_name(value: ir.Value) -> str:
    """The element type of a tile, or the type of a scalar, as it is written."""
    return types.spelled(types.element_of(value.type))


def require_element_type(field: str, value: ir.Value, legal: Sequence[str]) -> None:
    if (name := element_name(value)) not in legal:
        raise VerifyError(f"does not take {name} for '{field}', only {', '.join(legal)}")


def require_one_element_type(*values: ir.Value | None) -> None:
    found = dict.fromkeys(types.element_of(value.type) for value in values if value is not None)
    if len(found) > 1:
        listed = " and ".join(map(str, found))
        raise VerifyError(f"needs operands of one element type, but has {listed}")


def require_count(field: str, values: Sequence[ir.Value], count: int) -> None:
    require(len(values) == count, f"needs {count} '{field}' operands, but has {len(values)}")
