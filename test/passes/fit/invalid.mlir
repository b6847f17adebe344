// RUN: not tilenpu-opt %s --tile-fit-to-chip=ub-elements=2 2>&1 | FileCheck %s --check-prefix=LIMIT
// RUN: tilenpu-opt %s --tile-fit-to-chip=ub-elements=64 --verify-diagnostics

// LIMIT: error: a limit of tile-fit-to-chip must be 0, or at least 4
func.func @unknown_op(%t: tensor<256xf32>) attributes {tile.kernel} {
  // expected-error @below {{the tiles of 'func.call' cannot be split to fit}}
  func.call @opaque(%t) : (tensor<256xf32>) -> ()
  return
}

func.func private @opaque(tensor<256xf32>)
