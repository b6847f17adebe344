"""Ops that reach global memory."""

from __future__ import annotations

from collections.abc import Iterable

from tilenpu_dialects.base import (
    Attr,
    Effect,
    Flag,
    KeywordEnum,
    Operand,
    Operands,
    OptionalOperand,
    Result,
    attrs,
    require,
    types,
)
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile.dialect import (
    BASE,
    TILE,
    TILE_OR_SCALAR,
    Tile,
    TileOp,
    shape_of,
    tile_of,
)

_ADDRESS = """
    $base `[` $offset `]` (`strides` `[` $strides^ `]`)?
    (`lower` `[` $lower^ `]`)? (`upper` `[` $upper^ `]`)?
    (`indirect` `(` $indirect^ `:` type($indirect) `)`)? (`mask` `(` $mask^ `:` type($mask) `)`)?
"""


class AccessOp(TileOp):
    """An access to a tile in global memory.

    Element `i` is at `base[offset + sum(i[k] * strides[k]) + indirect[i]]`. It is accessed only
    if `lower[k] <= i[k] < upper[k]` on every axis and `mask[i]` holds. Strides may be negative or
    zero, and bounds may lie outside the tile. `indirect` and `mask` have size 1 on each axis that
    they do not vary along: those axes can be moved by DMA.
    """

    base = Operand(BASE)
    offset = Operand(types.INDEX)
    strides = Operands(types.INDEX)
    lower = Operands(types.INDEX)
    upper = Operands(types.INDEX)
    indirect = OptionalOperand(tile_of("i32", "i64"))
    mask = OptionalOperand(tile_of("i1"))

    @property
    def tile(self) -> ir.Value:
        """The tile that is read or written."""
        raise NotImplementedError

    def verify_op(self) -> None:
        shape = shape_of(self.tile)
        element, stored = types.element_of(self.tile.type), self.base.type.element_type
        require(element == stored, f"accesses {element} elements in a memref of {stored}")
        rank = len(shape)
        require(len(self.strides) == rank, f"needs {rank} strides, but has {len(self.strides)}")
        for name, bounds in (("lower", self.lower), ("upper", self.upper)):
            require(len(bounds) in (0, rank), f"needs {rank} {name} bounds, but has {len(bounds)}")
        for name, tile in (("indirect", self.indirect), ("mask", self.mask)):
            if tile is not None:
                sizes = shape_of(tile)
                require(
                    len(sizes) == rank
                    and all(size in (1, full) for size, full in zip(sizes, shape, strict=True)),
                    f"'{name}' of shape {sizes} does not broadcast to {shape}",
                )


class LoadOp(AccessOp, name="load"):
    """Reads a tile. Elements that are not accessed are `other`, or undefined without it.

    %t = tile.load %x[%start] strides[%c1] upper[%left] other(%zero : f32)
           : memref<?xf32> -> tensor<1024xf32>
    """

    other = OptionalOperand(types.SCALAR)
    result = Result(TILE)
    format = f"""{_ADDRESS} (`other` `(` $other^ `:` type($other) `)`)?
        attr-dict `:` type($base) `->` type($result)"""

    @property
    def tile(self) -> ir.Value:
        return self.result

    def verify_op(self) -> None:
        super().verify_op()
        element = self.result.type.element_type
        require(self.other is None or self.other.type == element, f"'other' must be {element}")

    def effects(self) -> Iterable[tuple[Effect, ir.Value | None]]:
        return [(Effect.READ, self.base)]


class StoreOp(AccessOp, name="store"):
    """Writes a tile.

    tile.store %t, %out[%start] strides[%c1] upper[%left] : tensor<1024xf32>, memref<?xf32>
    """

    value = Operand(TILE)
    format = f"$value `,` {_ADDRESS} attr-dict `:` type($value) `,` type($base)"

    @property
    def tile(self) -> ir.Value:
        return self.value

    def effects(self) -> Iterable[tuple[Effect, ir.Value | None]]:
        return [(Effect.WRITE, self.base)]


@Tile.enum("atomic_kind")
class AtomicKind(KeywordEnum):
    """`add`, `max` and `min` take floats and signed integers."""

    ADD = "add"
    MAX = "max"
    MIN = "min"
    UMAX = "umax"
    UMIN = "umin"
    AND = "and"
    OR = "or"
    XOR = "xor"
    XCHG = "xchg"
    CAS = "cas"


class AtomicOp(AccessOp, name="atomic"):
    """Combines each element with memory atomically, and returns what was there before.

    `cas` writes only where memory has the bits of `expected`. Unless `relaxed`, the program's
    earlier accesses finish first. `value` may be a scalar, which has no axes.

    %old = tile.atomic <add> %t, %sums[%c0] strides[%c1] : tensor<64xf32>, memref<?xf32>
    """

    value = Operand(TILE_OR_SCALAR)
    expected = OptionalOperand(like="value")
    result = Result(like="value")
    kind = Attr(attrs.keyword_enum(AtomicKind))
    relaxed = Flag()
    format = f"""$kind $value `,` {_ADDRESS} (`expected` `(` $expected^ `)`)?
        attr-dict `:` type($value) `,` type($base)"""

    @property
    def tile(self) -> ir.Value:
        return self.value

    def verify_op(self) -> None:
        super().verify_op()
        require(
            (self.expected is not None) == (self.kind is AtomicKind.CAS),
            "takes 'expected' if and only if it is a cas",
        )
        require(
            isinstance(self.base.type.element_type, ir.IntegerType)
            or self.kind.value in ("add", "max", "min", "xchg", "cas"),
            f"<{self.kind.value}> needs integers",
        )

    def effects(self) -> Iterable[tuple[Effect, ir.Value | None]]:
        yield from [(Effect.READ, self.base), (Effect.WRITE, self.base)]
        # Locks and signals are single words. Atomics on tiles only accumulate.
        if not self.relaxed and all(size == 1 for size in shape_of(self.value)):
            yield Effect.FENCE, None


class AddressOfOp(TileOp, name="address_of"):
    """The byte address of a base's first element.

    %address = tile.address_of %x : memref<?xf32>
    """

    base = Operand(BASE)
    result = Result(types.I64)
    pure = True
    format = "$base attr-dict `:` type($base)"


class FromAddressOp(TileOp, name="from_address"):
    """The base that starts at a byte address, which may be anywhere in device memory.

    %x = tile.from_address %address : memref<?xf32>
    """

    address = Operand(types.I64)
    result = Result(BASE)
    pure = True
    format = "$address attr-dict `:` type($result)"


class ReinterpretOp(TileOp, name="reinterpret"):
    """The same memory, as elements of another type of the same width.

    %bits = tile.reinterpret %x : memref<?xf32> -> memref<?xi32>
    """

    base = Operand(BASE)
    result = Result(BASE)
    pure = True
    format = "$base attr-dict `:` type($base) `->` type($result)"

    def verify_op(self) -> None:
        before, after = self.base.type.element_type, self.result.type.element_type
        is_same = getattr(before, "width", None) == getattr(after, "width", None)
        require(is_same, f"cannot change the width, from {before} to {after}")


class WorkspaceOp(TileOp, name="workspace"):
    """Scratch space in global memory, private to the program and undefined until written.

    %spill = tile.workspace : memref<4096xf32>
    """

    result = Result(BASE)
    format = "attr-dict `:` type($result)"

    def verify_op(self) -> None:
        require(self.result.type.has_static_shape, "must have a static size")

    def effects(self) -> Iterable[tuple[Effect, ir.Value | None]]:
        return [(Effect.ALLOCATE, self.result)]
