!in = tensor<?x?x?xi8>
!out = tensor<?x?x?xi32>
func.func @batch_matmul(%a: !in, %b: !in, %c: !out) -> !out {
  %d = linalg.batch_matmul ins(%a, %b : !in, !in) outs(%c : !out) -> !out
  return %d : !out
}
