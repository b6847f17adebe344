"""Pointers, and accesses to global memory through them."""

from collections.abc import Iterable

from tilenpu_dialects.base import (
    Attr,
    Effect,
    Operand,
    OptionalAttr,
    OptionalOperand,
    Result,
    attrs,
    require,
    types,
)
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tt.dialect import (
    INTEGERS,
    POINTERS,
    AtomicKind,
    CacheModifier,
    EvictionPolicy,
    Ordering,
    Padding,
    Scope,
    TritonOp,
    is_block_pointer,
    mask_like,
    pointee_like,
    shape_of,
)

CACHE_HINTS = "oilist(`cacheModifier` `=` $cache | `evictionPolicy` `=` $evict)"


class AddPtrOp(TritonOp, name="addptr"):
    """Moves pointers by a signed number of elements.

    %q = tt.addptr %p, %i : tensor<8x!tt.ptr<f32>>, tensor<8xi32>
    """

    ptr = Operand(POINTERS)
    offset = Operand(INTEGERS)
    result = Result(like="ptr")
    format = "$ptr `,` $offset attr-dict `:` type($ptr) `,` type($offset)"
    pure = True

    def verify_op(self) -> None:
        require(not is_block_pointer(self.ptr.type), "cannot move a block pointer")
        same_shape = shape_of(self.ptr.type) == shape_of(self.offset.type)
        require(same_shape, "needs an offset for each pointer")


class HintedOp(TritonOp):
    """An access, which may have hints for a GPU's caches, as Triton writes them up to 3.8."""

    cache = Attr(attrs.integer_enum(CacheModifier), CacheModifier.NONE)
    evict = Attr(attrs.integer_enum(EvictionPolicy), EvictionPolicy.EVICT_NORMAL)


class MemoryOp(HintedOp):
    """An access through a pointer, or through a tile of them."""

    ptr = Operand(POINTERS)


class _PointerAccessOp(MemoryOp):
    # Through a block pointer: the axes along which the block may leave the array.
    boundary_check = Attr(attrs.I32_ARRAY, (), key="boundaryCheck")

    def verify_op(self) -> None:
        rank = self.ptr.type.pointee.rank if is_block_pointer(self.ptr.type) else 0
        require(all(0 <= axis < rank for axis in self.boundary_check), "checks a missing axis")


class LoadOp(_PointerAccessOp, name="load"):
    """Reads through each pointer whose mask is true. The rest give `other`.

    %x = tt.load %p, %mask, %other : tensor<8x!tt.ptr<f32>>
    """

    mask = OptionalOperand(like="ptr", derive=mask_like)
    other = OptionalOperand(like="ptr", derive=pointee_like)
    result = Result(like="ptr", derive=pointee_like)
    padding = OptionalAttr(attrs.integer_enum(Padding))
    volatile = Attr(attrs.BOOL, False, key="isVolatile")
    format = f"$ptr (`,` $mask^)? (`,` $other^)? {CACHE_HINTS} attr-dict `:` type($ptr)"

    def effects(self) -> Iterable[tuple[Effect, ir.Value | None]]:
        return [(Effect.READ, self.ptr), *([(Effect.WRITE, None)] if self.volatile else [])]


class StoreOp(_PointerAccessOp, name="store"):
    """Writes through each pointer whose mask is true.

    tt.store %p, %x, %mask : tensor<8x!tt.ptr<f32>>
    """

    value = Operand(like="ptr", derive=pointee_like)
    mask = OptionalOperand(like="ptr", derive=mask_like)
    format = f"$ptr `,` $value (`,` $mask^)? {CACHE_HINTS} attr-dict `:` type($ptr)"

    def effects(self) -> Iterable[tuple[Effect, ir.Value | None]]:
        return [(Effect.WRITE, self.ptr)]


class _Atomic(MemoryOp):
    """It orders the accesses around it, so it may have any effect."""

    sem = Attr(attrs.integer_enum(Ordering))
    scope = Attr(attrs.integer_enum(Scope))


class AtomicRMWOp(_Atomic, name="atomic_rmw"):
    """Combines values into memory, and gives what was there.

    %old = tt.atomic_rmw fadd, acq_rel, gpu, %p, %x, %mask : (!tt.ptr<f32>, f32, i1) -> f32
    """

    value = Operand(like="ptr", derive=pointee_like)
    mask = OptionalOperand(like="ptr", derive=mask_like)
    result = Result(like="ptr", derive=pointee_like)
    kind = Attr(attrs.integer_enum(AtomicKind), key="atomic_rmw_op")
    format = (
        "$kind `,` $sem `,` $scope `,` $ptr `,` $value (`,` $mask^)?"
        " attr-dict `:` functional-type(operands, $result)"
    )


class AtomicCASOp(_Atomic, name="atomic_cas"):
    """Writes values where memory holds the expected bits, and gives what was there.

    %old = tt.atomic_cas acq_rel, gpu, %p, %expected, %x : (!tt.ptr<i32>, i32, i32) -> i32
    """

    expected = Operand(like="ptr", derive=pointee_like)
    value = Operand(like="ptr", derive=pointee_like)
    result = Result(like="ptr", derive=pointee_like)
    format = (
        "$sem `,` $scope `,` $ptr `,` $expected `,` $value"
        " attr-dict `:` functional-type(operands, $result)"
    )


class AtomicLoadOp(_Atomic, name="atomic_load"):
    """Reads each element atomically.

    %x = tt.atomic_load acquire, gpu, %p, %mask : (!tt.ptr<i32>, i1) -> i32
    """

    mask = OptionalOperand(like="ptr", derive=mask_like)
    result = Result(like="ptr", derive=pointee_like)
    format = (
        "$sem `,` $scope `,` $ptr (`,` $mask^)? attr-dict `:` functional-type(operands, $result)"
    )


class AtomicStoreOp(_Atomic, name="atomic_store"):
    """Writes each element atomically.

    tt.atomic_store release, gpu, %p, %x, %mask : !tt.ptr<i32>
    """

    value = Operand(like="ptr", derive=pointee_like)
    mask = OptionalOperand(like="ptr", derive=mask_like)
    format = "$sem `,` $scope `,` $ptr `,` $value (`,` $mask^)? attr-dict `:` type($ptr)"


class AtomicPollOp(_Atomic, name="atomic_poll"):
    """Waits until memory holds the expected values, or for `timeout` nanoseconds at most.

    %seen = tt.atomic_poll acquire, gpu, %p, %expected timeout %ns : !tt.ptr<i32>, i32 -> i1
    """

    expected = Operand(INTEGERS, like="ptr", derive=pointee_like)
    timeout = OptionalOperand(types.I64)
    result = Result(like="ptr", derive=mask_like)
    format = (
        "$sem `,` $scope `,` $ptr `,` $expected (`timeout` $timeout^)?"
        " attr-dict `:` type($ptr) `,` type($expected) `->` type($result)"
    )
