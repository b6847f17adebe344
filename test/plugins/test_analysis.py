import pytest

import tilenpu_dialects
from tilenpu.analysis import Aliasing, Dependences, Liveness, accesses
from tilenpu.passes import functions, is_inside, walk
from tilenpu_dialects import syntax

TILE = """
func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %address: i64) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %bits = tile.reinterpret %x : memref<?xf32> -> memref<?xi32>
  %spill = tile.workspace : memref<8xf32>
  %far = tile.from_address %address : memref<?xf32>
  %first = tile.load %y[%c0] strides[%c1] : memref<?xf32> -> tensor<8xf32>
  scf.for %i = %c0 to %c1 step %c1 {
    %row = tile.load %x[%i] strides[%c1] : memref<?xf32> -> tensor<8xf32>
    %sum = arith.addf %row, %first : tensor<8xf32>
    tile.store %sum, %y[%i] strides[%c1] : tensor<8xf32>, memref<?xf32>
  }
  %last = tile.load %bits[%c0] strides[%c1] : memref<?xi32> -> tensor<8xi32>
  return
}
"""
HIVM = """
!ub = memref<16xf32, #hivm.address_space<ub>>
!gm = memref<16xf32, #hivm.address_space<gm>>
func.func @f(%x: !gm) {
  %c0 = arith.constant 0 : i64
  %c32 = arith.constant 32 : i64
  %c64 = arith.constant 64 : i64
  %a = hivm.hir.pointer_cast(%c0) : !ub
  %b = hivm.hir.pointer_cast(%c32) : !ub
  %c = hivm.hir.pointer_cast(%c64) : !ub
  hivm.hir.load ins(%x : !gm) outs(%a : !ub)
  hivm.hir.vabs ins(%c : !ub) outs(%c : !ub)
  hivm.hir.store ins(%b : !ub) outs(%x : !gm)
  return
}
"""


@pytest.fixture
def parse():
    modules = []  # a function does not keep its module alive

    def first_function(text):
        modules.append(syntax.parse(text, "test.mlir"))
        return functions(modules[-1].operation)[0]

    with tilenpu_dialects.context():
        yield first_function


def results(function, *names):
    return [op.result for name in names for op in walk(function, name)]


@pytest.mark.parametrize("arguments_alias", [False, True])
def test_aliasing_of_tile_kernels(parse, arguments_alias):
    function = parse(TILE)
    x, y, _ = function.arguments
    bits, spill, far = results(function, "tile.reinterpret", "tile.workspace", "tile.from_address")
    aliasing = Aliasing(function, arguments_alias=arguments_alias)
    assert aliasing.roots(bits) == [x]
    assert aliasing.may_alias(bits, x)
    assert aliasing.may_alias(far, y)
    assert aliasing.may_alias(x, y) == arguments_alias
    assert not aliasing.may_alias(spill, x)


def test_planned_addresses_are_compared(parse):
    function = parse(HIVM)
    a, b, c = results(function, "hivm.hir.pointer_cast")
    aliasing = Aliasing(function)
    pairs = [(a, b), (b, c), (a, c), (a, function.arguments[0])]
    assert [aliasing.may_alias(*pair) for pair in pairs] == [True, True, False, False]

    load, absolute, store = dict.fromkeys(access.op for access in accesses(function))
    assert set(Dependences(function).of(store)) == {
        (load, "read-after-write", None),
        (absolute, "read-after-write", None),
        (load, "write-after-read", None),
    }
    assert Dependences(function).of(absolute) == []


def test_dependences_in_a_loop(parse):
    function = parse(TILE)
    (first, row, _), [store], [loop] = (
        walk(function, n) for n in ("tile.load", "tile.store", "scf.for")
    )
    apart = Dependences(function, arguments_alias=False)
    assert apart.of(row) == []
    assert apart.of(store) == [
        (first, "write-after-read", None),
        (store, "write-after-write", loop),
    ]
    assert apart.of(loop) == [(first, "write-after-read", None)]
    assert Dependences(function).of(row) == [(store, "read-after-write", loop)]


def test_a_barrier_touches_everything(parse):
    function = parse(TILE.replace("%row =", "tile.barrier\n%row ="))
    [barrier], (_, row, _) = walk(function, "tile.barrier"), walk(function, "tile.load")
    assert (barrier, "read-after-write", None) in Dependences(function, arguments_alias=False).of(
        row
    )


def test_liveness(parse):
    function = parse(TILE)
    x, y, _ = function.arguments
    first, row, _ = results(function, "tile.load")
    [add], [loop] = walk(function, "arith.addf"), walk(function, "scf.for")
    liveness = Liveness(function)
    assert liveness.is_live_after(row, row.owner)
    assert not liveness.is_live_after(row, add)
    assert liveness.is_live_after(first, add)  # the next iteration needs it
    assert not liveness.is_live_after(first, loop)
    assert liveness.is_live_after(x, loop)  # through its view
    assert not liveness.is_live_after(y, loop)


def test_is_inside(parse):
    function = parse(TILE)
    first, row, _ = results(function, "tile.load")
    [loop] = walk(function, "scf.for")
    inner = (row, row.owner, loop.induction_variable, first, loop, function.arguments[0])
    assert [is_inside(each, loop) for each in inner] == [True] * 3 + [False] * 3
