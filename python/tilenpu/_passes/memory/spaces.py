"""Finds the memory that a tensor, or a memref that names none, belongs in."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from tilenpu._analysis.aliases import Aliases
from tilenpu._analysis.control_flow import terminator, uses_of
from tilenpu._hivm.functions import update_signature
from tilenpu._ir import before, blocks_of, build, is_memref, is_tile, name_of, producer, walk
from tilenpu._passes.memory.sharing import destinations
from tilenpu._support.errors import CompileError, UnsupportedError
from tilenpu_dialects import erase, hivm, memref_ext
from tilenpu_dialects.hivm import AddressSpace
from tilenpu_dialects.mlir import ir

_BY_PREFERENCE = (AddressSpace.UB, AddressSpace.L1, AddressSpace.L0C, AddressSpace.GM)


def space_for(values: Sequence[ir.Value]) -> AddressSpace:
    """A memory that suits every op that makes or uses these names of one buffer."""
    spaces = list(_BY_PREFERENCE)
    for op, field in (role for value in values for role in _roles(value)):
        allowed = op.spaces.get(field, (op.home,))
        if not any(space in allowed for space in spaces):
            wanted, found = (" or ".join(s.value for s in each) for each in (allowed, spaces))
            message = (
                f"'{name_of(op)}' needs '{field}' in {wanted}, but other ops need it in {found}"
            )
            raise CompileError.at(op, message)
        spaces = [space for space in spaces if space in allowed]
    return spaces[0]


def _roles(value: ir.Value) -> Iterator[tuple[hivm.StructuredOp, str]]:
    if isinstance(maker := producer(value), hivm.StructuredOp):
        yield maker, maker.output_field
    for use in value.uses:
        op = use.owner.opview
        if isinstance(op, hivm.StructuredOp) and name_of(maker) != "tensor.empty":
            names = (field.name for field in op.definition.operands)
            yield op, next(name for name in names if use.operand_number in op.operand_indices(name))


def infer_spaces(function: ir.OpView) -> None:
    """Puts arguments in GM, and other memrefs that name no memory where their users need them."""
    values = [value for block in blocks_of(function) for value in block.arguments]
    for op in walk(function):
        values += [*op.results, *(value for block in blocks_of(op) for value in block.arguments)]
    unplaced = [value for value in values if is_memref(value) and value.type.memory_space is None]
    if not unplaced:
        return
    aliases = Aliases(function)
    views = defaultdict(list)
    for value in unplaced:
        views[aliases.roots(value)[0]].append(value)
    for root, names in views.items():
        maker = producer(root)
        in_gm = maker is None or isinstance(maker, memref_ext.AllocWorkspaceOp)
        space = AddressSpace.GM if in_gm else space_for(names)
        for value in names:
            old = value.type
            value.set_type(
                ir.MemRefType.get(old.shape, old.element_type, old.layout, space.attribute)
            )
    update_signature(function, [value.type for value in _returned(function)])


def bufferize_signature(function: ir.OpView) -> None:
    """Turns tensor arguments into memrefs in GM, and drops the results that were stored there."""
    body = blocks_of(function)[0]
    if not any(map(is_tile, (*body.arguments, *_returned(function)))):
        return
    for argument in filter(is_tile, body.arguments):
        type, uses = argument.type, uses_of(argument)
        gm = AddressSpace.GM.attribute
        argument.set_type(ir.MemRefType.get(type.shape, type.element_type, memory_space=gm))
        with ir.InsertionPoint.at_block_begin(body), argument.location:
            tensor = build("bufferization.to_tensor", [argument], type)
        for user, position in uses:
            user.operands[position] = tensor

    end, in_gm = terminator(body), tensors_in_gm(function)
    if any(is_tile(value) and value not in in_gm for value in end.operands):
        message = "a kernel can only return a tensor that it stored into an argument"
        raise UnsupportedError.at(end, message)
    kept = [value for value in end.operands if not is_tile(value)]
    with before(end):
        ir.Operation.create("func.return", operands=kept)
    erase(end)
    update_signature(function, [value.type for value in kept])
    if "res_attrs" in function.attributes:
        del function.attributes["res_attrs"]


def tensors_in_gm(function: ir.OpView) -> set[ir.Value]:
    """The tensors that stand for GM: ops write to them in place, as to memrefs."""
    found: set[ir.Value] = set()
    for op in walk(function):
        if name_of(op) == "bufferization.to_tensor":
            if hivm.space_of(op.operands[0].type) is AddressSpace.GM:
                found.add(op.result)
        elif not found:
            continue
        elif replaced := destinations(op):
            pairs = zip(replaced, op.results, strict=True)
            found.update(result for position, result in pairs if op.operands[position] in found)
        elif name_of(op).startswith("tensor.") and any(value in found for value in op.operands):
            found.update(filter(is_tile, op.results))
    return found


def _returned(function: ir.OpView) -> list[ir.Value]:
    return list(terminator(blocks_of(function)[0]).operands)
