import numpy as np
import pytest

import tilenpu

# Each program's cube writes a product, and after the barrier its vector cores read program 0's.
KERNEL = """
!tile = tensor<16x16xf32>
!base = memref<?xf32>
func.func @exchange(%x: !base, %products: !base, %y: !base) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c16 = arith.constant 16 : index
  %c256 = arith.constant 256 : index
  %zero = arith.constant dense<0.0> : !tile
  %id = tile.program_id 0
  %program = arith.index_cast %id : i32 to index
  %mine = arith.muli %program, %c256 : index
  %a = tile.load %x[%mine] strides[%c16, %c1] : !base -> !tile
  %product = tile.dot %a, %a, %zero : !tile, !tile -> !tile
  tile.store %product, %products[%mine] strides[%c16, %c1] : !tile, !base
  tile.grid_barrier
  %first = tile.load %products[%c0] strides[%c16, %c1] : !base -> !tile
  %sum = arith.addf %first, %a : !tile
  tile.store %sum, %y[%mine] strides[%c16, %c1] : !tile, !base
  return
}"""


def test_a_mixed_kernel_passes_a_grid_barrier_or_reports_who_waits():
    program = tilenpu.compile(KERNEL)
    x = np.random.default_rng(0).integers(-3, 4, (25, 16, 16)).astype(np.float32)
    products, y = np.zeros_like(x), np.zeros_like(x)
    with tilenpu.device(check=True):
        program.launch(24, x, products, y)
    np.testing.assert_array_equal(y[:24], x[0] @ x[0] + x[:24])
    with pytest.raises(tilenpu.DeviceError, match="25 programs, but only 24") as caught:
        program.launch(25, x, products, y)
    assert caught.value.kind == "deadlock"
    assert KERNEL.splitlines()[caught.value.line - 1].strip() == "tile.grid_barrier"
