// RUN: not tilenpu-run %s --grid 1,2 0.5 2>&1 | FileCheck %s

// Prints come out in program order, and also when the launch fails.
// CHECK:      pid (0, 0, 0) idx () scale: 0.500000
// CHECK-NEXT: pid (0, 0, 0) idx (0,  0) x: -1
// CHECK:      pid (0, 0, 0) idx (1, 10) x: 20
// CHECK-NEXT: pid (0, 0, 0) idx () bits: 0x3800
// CHECK-NEXT: pid (0, 0, 0) idx () unsigned: 255
// CHECK-NEXT: pid (0, 0, 0) done
// CHECK:      error: assertion on AIV 0, block 0: x is zero at index (0, 1) (program id (0, 0, 0))

!tile = memref<2x11xi32, #hivm.address_space<ub>>

func.func @prints(%scale: f16) attributes {hacc.entry} {
  %at = arith.constant 0 : i64
  %first = arith.constant -1 : index
  %row = arith.constant 11 : index
  %one = arith.constant 1 : index
  %byte = arith.constant -1 : i8
  %x = hivm.hir.pointer_cast(%at) : !tile
  hivm.hir.varange offset[%first] strides[%row, %one] outs(%x : !tile)
  hivm.hir.pipe_barrier[<PIPE_ALL>]
  hivm.hir.debug {debugtype = "print", hex = false, prefix = " scale: "} %scale : f16
  hivm.hir.debug {debugtype = "print", hex = false, prefix = " x: "} %x : !tile
  hivm.hir.debug {debugtype = "print", hex = true, prefix = " bits: "} %scale : f16
  hivm.hir.debug {debugtype = "print", hex = false, prefix = " unsigned: ", tilenpu.unsigned} %byte : i8
  hivm.hir.debug {debugtype = "print", hex = false, prefix = " done", tilenpu.no_value} %byte : i8
  hivm.hir.debug {debugtype = "assert", hex = false, prefix = "x is zero"} %x : !tile
  return
}
