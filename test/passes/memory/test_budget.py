"""The explained budget, and launches whose arguments overlap."""

import pickle

import numpy as np
import pytest

import tilenpu
from tilenpu._support.budget import OutOfMemoryError

STORE_THEN_LOAD = """
func.func @relay(%a: !t, %b: !t, %c: !t, %d: !t) {
  %first = memref.alloc() : !t
  %second = memref.alloc() : !t
  hivm.hir.load ins(%a : !t) outs(%first : !t)
  hivm.hir.store ins(%first : !t) outs(%b : !t)
  hivm.hir.load ins(%c : !t) outs(%second : !t)
  hivm.hir.vadd ins(%first, %second : !t, !t) outs(%second : !t)
  hivm.hir.store ins(%second : !t) outs(%d : !t)
  return
}
"""


def relay(size):
    return f"!t = memref<{size}xf32>{STORE_THEN_LOAD}"


def test_a_cached_program_has_its_budget():
    first, cached = tilenpu.compile(relay(10)), tilenpu.compile(relay(10))
    assert cached.budgets == first.budgets
    (budget,) = cached.budgets
    assert (budget.space, budget.peak, budget.capacity) == ("UB", 128, 196608)
    rows = [(b.size, b.padding, b.copies, b.source.line, b.last_use.line) for b in budget.buffers]
    assert rows == [(40, 24, 1, 3, 8), (40, 24, 1, 4, 9)]
    assert "%second = memref.alloc()" in cached.report()


def test_overflow_has_the_figures():
    with pytest.raises(OutOfMemoryError) as caught:
        tilenpu.compile(relay(30000))
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.space, error.needed, error.available, error.line) == ("UB", 240000, 196608, 3)
    assert "%second = memref.alloc()" in str(error)


@pytest.mark.parametrize("shift", [0, 4])
def test_a_load_sees_a_store_through_another_argument(shift):
    program = tilenpu.compile(relay(8))
    a, d = np.arange(8, dtype=np.float32), np.zeros(8, np.float32)
    shared = np.zeros(12, np.float32)
    with tilenpu.device(check=True):
        program.launch(1, a, shared[:8], shared[shift : shift + 8], d)
    np.testing.assert_array_equal(d, a + np.pad(a, (0, 4))[shift : shift + 8])


def test_unrolling_a_loop_does_not_raise_the_peak():
    def peak(copies):
        body = """%a{0} = memref.alloc() : !t
            hivm.hir.load ins(%x : !t) outs(%a{0} : !t)
            hivm.hir.store ins(%a{0} : !t) outs(%x : !t)
            """
        program = tilenpu.compile(f"""!t = memref<1024xf32>
            func.func @copy(%x: !t, %n: index) {{
              scf.for %i = %n to %n step %n {{ {"".join(map(body.format, range(copies)))} }}
              return
            }}""")
        return program.budgets[0].peak

    assert peak(1) == peak(19) == 2 * 4096
