"""The base class of ops: building, verifying, and registration through IRDL."""

from __future__ import annotations

import enum
import functools
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, ClassVar, Self

from tilenpu_dialects import load_imported
from tilenpu_dialects.base.fields import (
    Arity,
    AttrField,
    Field,
    OperandField,
    Region,
    ResultField,
    ValueField,
)
from tilenpu_dialects.base.segments import Segments, sizes_by_count
from tilenpu_dialects.mlir import ext, ir

if TYPE_CHECKING:
    from tilenpu_dialects.base.dialect import Dialect


class VerifyError(Exception):
    """An op is invalid. The message continues "'dialect.name' op ..."."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise VerifyError(message)


class Effect(enum.Enum):
    READ = "Read"
    WRITE = "Write"
    ALLOCATE = "Allocate"
    # Changes what no memref stands for, such as a flag, a mode or the printed output.
    STATE = "State"
    # Other cores may take it as a sign that earlier accesses to global memory are done, and may
    # have written any of that memory by the time it ends.
    FENCE = "Fence"


@functools.cache
def _own_fields(cls: type) -> dict[str, Field]:
    return {name: member for name, member in vars(cls).items() if isinstance(member, Field)}


class Definition:
    """The fields of an op class by kind, those of base classes first."""

    def __init__(self, op_class: type[Op]) -> None:
        self.format = op_class.format
        declared: dict[str, Field] = {}
        for base in reversed(op_class.__mro__):
            declared |= _own_fields(base)
        self.fields = {name: declared[name] for name in (*op_class.leading_fields, *declared)}
        fields = self.fields.values()
        self.operands = tuple(field for field in fields if isinstance(field, OperandField))
        self.results = tuple(field for field in fields if isinstance(field, ResultField))
        self.attributes = tuple(field for field in fields if isinstance(field, AttrField))
        self.regions = tuple(field for field in fields if isinstance(field, Region))
        self.operand_segments = Segments("operandSegmentSizes", self.operands)
        self.result_segments = Segments("resultSegmentSizes", self.results)


class Op(ir.OpView):  # type: ignore[misc]
    """An op defined in Python: `class AddOp(Op, dialect=Toy, name="add")`, with fields.

    Calling the class builds the op. Keywords are field names, with values for operands, types for
    results and plain Python values for attributes; operands may also be given by position.

    Subclasses inherit fields and the dialect; those without a name are abstract.
    """

    dialect: ClassVar[type[Dialect]]
    definition: ClassVar[Definition]
    # MLIR's declarative assembly format. Without one the op is written in generic form.
    format: ClassVar[str | None] = None
    # No memory effects, and safe to execute speculatively.
    pure: ClassVar[bool] = False
    # Of an op that is not `pure` and keeps the default `effects`. MLIR leaves such ops in place.
    side_effects: ClassVar[tuple[Effect, ...]] = (Effect.READ, Effect.WRITE)
    # MLIR is not told its `effects`, and so takes it to do anything.
    is_opaque: ClassVar[bool] = False
    # If it has no results, it writes memory.
    writes_without_results: ClassVar[bool] = False
    # The vendor's generic form has a region that follows from the rest, as linalg's named ops do.
    has_implied_body: ClassVar[bool] = False
    # Fields that come first, where the order of declaration is not the one needed.
    leading_fields: ClassVar[tuple[str, ...]] = ()
    # Such as `ir.IsTerminatorTrait`.
    traits: ClassVar[tuple[Any, ...]] = ()

    _operand_layout: dict[str, range] | None = None

    def __init_subclass__(cls, name: str = "", dialect: type[Dialect] | None = None) -> None:
        cls.definition = Definition(cls)
        if dialect:
            cls.dialect = dialect
        if name:
            cls.OPERATION_NAME = f"{cls.dialect.name}.{name}"
            cls.dialect.operations.append(cls)

    def verify_op(self) -> None:
        """Raises VerifyError if the op is invalid. Its fields already meet their constraints."""

    def effects(self) -> Iterable[tuple[Effect, ir.Value | None]]:
        """Each effect, with the operand or result it is on, or None for unknown memory.

        An op that declares nothing may do anything. Those of nested ops are not listed.
        """
        return () if self.pure else [(effect, None) for effect in self.side_effects]

    @classmethod
    def infer_results(cls, given: Mapping[str, Any]) -> list[ir.Type]:
        """The result types of an op that is built from these keywords."""
        inferred = []
        for field in cls.definition.results:
            if given.get(field.name) is not None:
                inferred += _as_list(field, given[field.name])
            elif field.arity is not Arity.SINGLE:
                continue
            elif field.like:
                other = given[field.like]
                inferred.append(field.type_from(getattr(other, "type", other)))
            elif field.constraint.spelling:
                inferred.append(ir.Type.parse(field.constraint.spelling))
            else:
                raise TypeError(f"{cls.__name__} needs the type of '{field.name}'")
        return inferred

    def __init__(
        self,
        *positional: Any,
        attributes: Mapping[str, ir.Attribute] | None = None,
        loc: ir.Location | None = None,
        ip: ir.InsertionPoint | None = None,
        **given: Any,
    ) -> None:
        if not self.dialect.is_loaded:
            load_imported()
        definition = self.definition
        given.update(zip(definition.operand_segments.positions, positional, strict=False))
        if unknown := given.keys() - definition.fields.keys():
            raise TypeError(f"{type(self).__name__} has no field '{min(unknown)}'")
        encoded = dict(attributes or {})
        for attribute in definition.attributes:
            value = given.get(attribute.name)
            if not attribute.is_implied(value):
                encoded[attribute.key] = attribute.codec.encode(value)
            elif attribute.required:
                raise TypeError(f"{type(self).__name__} needs '{attribute.name}'")
        groups = [_operands_for(field, given) for field in definition.operands]
        for field, group in zip(definition.operands, groups, strict=True):
            given[field.name] = field.pack(group)
        results = self.infer_results(given)
        for segments, sizes in (
            (definition.operand_segments, [len(group) for group in groups]),
            (definition.result_segments, sizes_by_count(definition.results, len(results))),
        ):
            if segments.is_stored:
                encoded[segments.key] = segments.attribute_for(tuple(sizes))
        operation = ir.Operation.create(
            self.OPERATION_NAME,
            results=results,
            operands=[value for group in groups for value in group],
            attributes=encoded,
            regions=len(definition.regions),
            loc=loc,
            ip=ip,
        )
        super().__init__(operation)

    def rebuild(self, **changes: Any) -> Self:
        """Builds a copy with some fields changed, at the current insertion point.

        The location and all other attributes are kept. Result types are inferred as for a new op,
        and regions are left empty.
        """
        definition = self.definition
        given = {
            field.name: getattr(self, field.name)
            for field in (*definition.operands, *definition.attributes)
        }
        replaced = {field.key for field in definition.attributes if field.name in changes}
        kept = {key: value for key, value in self.attributes.items() if key not in replaced}
        return type(self)(**(given | changes), attributes=kept, loc=self.location)

    def operand_indices(self, field: str) -> range:
        """Where the operands of a field are in `operands`."""
        return self.operand_layout[field]

    @property
    def operand_layout(self) -> dict[str, range]:
        """The `operand_indices` of every field. They are fixed when the op is built."""
        if self._operand_layout is None:
            self._operand_layout = self.definition.operand_segments.layout(self, self.operands)
        return self._operand_layout

    # What follows is called by `Dialect.load` and by MLIR.

    @classmethod
    def _irdl(cls) -> str:
        """Has IRDL check the numbers of operands, results and regions; Python checks the rest."""
        definition = cls.definition
        lines = []
        for kind, constraint, arities in (
            ("operands", "irdl.any", [a.name.lower() for a in definition.operand_segments.slots]),
            ("results", "irdl.any", [a.name.lower() for a in definition.result_segments.slots]),
            ("regions", "irdl.region", [""] * len(definition.regions)),
        ):
            slots = {f"{kind}{index}": arity for index, arity in enumerate(arities)}
            lines += [f"%{slot} = {constraint}" for slot in slots]
            if listed := ", ".join(f"{slot}: {arity} %{slot}" for slot, arity in slots.items()):
                lines.append(f"irdl.{kind}({listed})")
        return "\n".join(lines)

    @classmethod
    def _attach_traits(cls) -> None:
        for trait in cls.traits:
            trait.attach(cls.OPERATION_NAME)
        ir.DynamicOpTrait.attach(cls.OPERATION_NAME, _Verifier)
        if cls.pure:
            ext.Pure.attach(cls.OPERATION_NAME)
        elif cls.effects is not Op.effects and not cls.is_opaque:
            _EffectsModel.attach(cls.OPERATION_NAME)


def _as_list(field: ValueField, given: Any) -> list[Any]:
    return list(given) if field.arity is Arity.VARIADIC else [given]


def _operands_for(field: OperandField, given: Mapping[str, Any]) -> list[ir.Value]:
    if given.get(field.name) is None:
        if field.arity is Arity.SINGLE:
            raise TypeError(f"the operand '{field.name}' is missing")
        return []
    values = _as_list(field, given[field.name])
    return [value if isinstance(value, ir.Value) else value.result for value in values]


def _verify_fields(op: Op) -> None:
    definition = op.definition
    attributes = op.attributes
    for attribute in definition.attributes:
        try:
            value = attributes.get(attribute.key)
        except TypeError:  # the bindings have no class for it, as for `array<i128>`
            expected = attribute.codec.description
            raise VerifyError(f"attribute '{attribute.key}' must be {expected}") from None
        if value is None:
            require(not attribute.required, f"requires the attribute '{attribute.key}'")
        elif not attribute.codec.accepts(value):
            expected = attribute.codec.description
            raise VerifyError(f"attribute '{attribute.key}' must be {expected}, but is {value}")
    fields = (*definition.operands, *definition.results)
    types = {field.name: [value.type for value in field.values(op)] for field in fields}
    for field in fields:
        for type in types[field.name]:
            if not field.constraint.accepts(type):
                expected = field.constraint.description
                raise VerifyError(f"'{field.name}' must be {expected}, but has type {type}")
    for field in fields:
        if field.like and types[field.name] and types[field.like]:
            implied = field.type_from(types[field.like][0])
            for type in types[field.name]:
                if type != implied:
                    raise VerifyError(
                        f"'{field.name}' must have type {implied} to match '{field.like}', "
                        f"but has type {type}"
                    )


class _Verifier:
    # This hook runs after IRDL has counted the operands and after nested ops are verified.
    @staticmethod
    def verify_region_invariants(op: Op) -> bool:
        try:
            _verify_fields(op)
            op.verify_op()
        except VerifyError as error:
            op.location.emit_error(f"'{op.OPERATION_NAME}' op {error}")
            return False
        return True


_ROUGHLY = ContextVar("rough effects", default=False)


@contextmanager
def rough_effects() -> Iterator[None]:
    """For MLIR's passes that ask only whether an op writes, which is quicker to say than what."""
    token = _ROUGHLY.set(True)
    try:
        yield
    finally:
        _ROUGHLY.reset(token)


class _EffectsModel(ir.MemoryEffectsOpInterface):  # type: ignore[misc]
    @staticmethod
    def get_effects(op: Op, effects: Any) -> None:
        if op.writes_without_results and _ROUGHLY.get() and not op.operation.results:
            effects.append(_EFFECTS[Effect.WRITE], None)
            return
        for effect, value in op.effects():
            target = value
            if value is not None and effect is not Effect.ALLOCATE:
                target = op.op_operands[list(op.operands).index(value)]
            effects.append(_EFFECTS[effect], target)


# To MLIR, each effect of our own is a write to unknown memory.
_EFFECTS = {each: getattr(ir.MemoryEffect, each.value, ir.MemoryEffect.Write) for each in Effect}
