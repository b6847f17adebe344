// RUN: tilenpu-opt %s --mlir-print-op-generic | tilenpu-opt > %t
// RUN: FileCheck %s < %t
// The vendor's tool reads what we print as the same program.
// RUN: %if bishengir %{ bishengir-opt-a5 %s > %t.vendor && bishengir-opt-a5 %t | diff %t.vendor - %}

!floats = memref<256xf32, #hivm.address_space<ub>>

// An op of each format.
func.func @formats(%a: !floats, %i: index, %k: i32, %s: f32, %sign: i1, %skip: i16) attributes {hivm.vector_function} {
  // CHECK: ave.hir.pge <VL32>
  %m = ave.hir.pge <VL32> : vector<64xi1>
  // CHECK: ave.hir.plt %{{.+}}
  %t, %rest = ave.hir.plt %i : vector<64xi1>, index
  // CHECK: ave.hir.pltm %{{.+}}, %{{.+}}
  %u = ave.hir.pltm %i, %rest : vector<64xi1>
  // CHECK: ave.hir.vload <NORM> %{{.+}}[%{{.+}}]
  %x = ave.hir.vload <NORM> %a[%i] : !floats into vector<64xf32>
  // CHECK: ave.hir.vload <DINTLV_B32> %{{.+}}[%{{.+}}] {ave.unaligned_ub_access = #ave.unaligned_ub_access}
  %x0, %x1 = ave.hir.vload <DINTLV_B32> %a[%i] {ave.unaligned_ub_access = #ave.unaligned_ub_access} : !floats into vector<64xf32>, vector<64xf32>
  // CHECK: ave.hir.vci %{{.+}}, <INCREASE>
  %n = ave.hir.vci %k, <INCREASE> : i32, vector<64xi32>
  %at = arith.index_cast %n : vector<64xi32> to vector<64xindex>
  // CHECK: ave.hir.vexp %{{.+}}, %{{.+}}
  %0 = ave.hir.vexp %x, %m : vector<64xf32>, vector<64xi1>
  // CHECK: ave.hir.vadd %{{.+}}, %{{.+}}, %{{.+}}
  %1 = ave.hir.vadd %x, %0, %m : vector<64xf32>, vector<64xi1>
  // CHECK: ave.hir.vmuls %{{.+}}, %{{.+}}, %{{.+}}
  %2 = ave.hir.vmuls %1, %s, %m : vector<64xf32>, f32, vector<64xi1>
  // CHECK: ave.hir.vmula %{{.+}}, %{{.+}}, %{{.+}}, %{{.+}}
  %3 = ave.hir.vmula %0, %1, %2, %m : vector<64xf32>, vector<64xi1>
  // CHECK: ave.hir.vshr %{{.+}}, %{{.+}}, %{{.+}}, %{{.+}}
  %4 = ave.hir.vshr %n, %n, %m, %sign : vector<64xi32>, vector<64xi1>
  // CHECK: ave.hir.vshls %{{.+}}, %{{.+}}, %{{.+}}, %{{.+}}
  %5 = ave.hir.vshls %n, %k, %m, %sign : vector<64xi32>, i32, vector<64xi1>
  // CHECK: ave.hir.mull %{{.+}}, %{{.+}}, %{{.+}} {cast = #hivm.cast<cast_unsigned>}
  %low, %high = ave.hir.mull %4, %5, %m {cast = #hivm.cast<cast_unsigned>} : vector<64xi32>, vector<64xi1>
  // CHECK: ave.hir.vcmp <LT> %{{.+}}, %{{.+}}, %{{.+}}
  %6 = ave.hir.vcmp <LT> %2, %3, %m : vector<64xf32>, vector<64xi1> -> vector<64xi1>
  // CHECK: ave.hir.vcmps <UGE> %{{.+}}, %{{.+}}, %{{.+}}
  %7 = ave.hir.vcmps <UGE> %n, %k, %m : vector<64xi32>, i32, vector<64xi1> -> vector<64xi1>
  // CHECK: ave.hir.preg.or <b32> %{{.+}}, %{{.+}}, %{{.+}}
  %8 = ave.hir.preg.or <b32> %6, %7, %m : vector<64xi1>
  // CHECK: ave.hir.preg.not <b32> %{{.+}}, %{{.+}}
  %9 = ave.hir.preg.not <b32> %8, %m : vector<64xi1>
  // CHECK: ave.hir.preg.cast %{{.+}} <PK_B32>
  %10 = ave.hir.preg.cast %9 <PK_B32> : vector<64xi1> -> vector<64xi1>
  // CHECK: ave.hir.vsel %{{.+}}, %{{.+}}, %{{.+}}
  %11 = ave.hir.vsel %9, %2, %3 : vector<64xi1>, vector<64xf32>
  // CHECK: ave.hir.vtruncf %{{.+}}, <rint>, false, <part_even>, %{{.+}}
  %12 = ave.hir.vtruncf %11, <rint>, false, <part_even>, %m : vector<64xf32>, vector<64xf16>, vector<64xi1>
  // CHECK: ave.hir.vextf %{{.+}}, <part_odd>, %{{.+}}
  %13 = ave.hir.vextf %12, <part_odd>, %m : vector<64xf16>, vector<64xf32>, vector<64xi1>
  // CHECK: ave.hir.vtrunci %{{.+}}, true, %{{.+}} {pp = #ave.vcvt_pp_type<pp0>, uni = #hivm.unsigned_mode<si2ui>}
  %14 = ave.hir.vtrunci %n, true, %m {pp = #ave.vcvt_pp_type<pp0>, uni = #hivm.unsigned_mode<si2ui>} : vector<64xi32>, vector<64xi8>, vector<64xi1>
  // CHECK: ave.hir.vextui %{{.+}}, %{{.+}} {pp = #ave.vcvt_pp_type<pp2>}
  %15 = ave.hir.vextui %14, %m {pp = #ave.vcvt_pp_type<pp2>} : vector<64xi8>, vector<64xi32>, vector<64xi1>
  // CHECK: ave.hir.vfptosi %{{.+}}, <floor>, %{{.+}} {sat = true}
  %16 = ave.hir.vfptosi %x, <floor>, %m {sat = true} : vector<64xf32>, vector<64xi1>, vector<64xi32>
  // CHECK: ave.hir.vfptoui %{{.+}}, <trunc>, true, <part_even>, %{{.+}}
  %17 = ave.hir.vfptoui %12, <trunc>, true, <part_even>, %m : vector<64xf16>, vector<64xi1>, vector<64xi8>
  // CHECK: ave.hir.vsitofp %{{.+}}, %{{.+}} {rnd = #hivm.round_mode<rint>}
  %18 = ave.hir.vsitofp %n, %m {rnd = #hivm.round_mode<rint>} : vector<64xi32>, vector<64xi1>, vector<64xf32>
  // CHECK: ave.hir.vuitofp %{{.+}}, <part_even>, %{{.+}}
  %19 = ave.hir.vuitofp %17, <part_even>, %m : vector<64xi8>, vector<64xi1>, vector<64xf16>
  // CHECK: ave.hir.vtrc %{{.+}}, <ceil>, %{{.+}}
  %20 = ave.hir.vtrc %x, <ceil>, %m : vector<64xf32>, vector<64xi1>, vector<64xf32>
  // CHECK: ave.hir.scalar_broadcast %{{.+}}
  %21 = ave.hir.scalar_broadcast %s : f32 -> vector<64xf32>
  // CHECK: ave.hir.broadcast %{{.+}}, %{{.+}}
  %22 = ave.hir.broadcast %s, %m : f32, vector<64xi1> -> vector<64xf32>
  // CHECK: ave.hir.reduction <max>, %{{.+}}, %{{.+}}
  %23 = ave.hir.reduction <max>, %x, %m : vector<64xf32>, vector<64xi1> -> vector<64xf32>
  // CHECK: ave.hir.vector_broadcast %{{.+}}, %{{.+}}, true
  %24 = ave.hir.vector_broadcast %23, %m, true : vector<64xf32>, vector<64xi1> -> vector<64xf32>
  // CHECK: ave.hir.vdintlv %{{.+}}, %{{.+}} {layout_change = #ave<layout_change DENSE>}
  %even, %odd = ave.hir.vdintlv %x0, %x1 {layout_change = #ave<layout_change DENSE>} : vector<64xf32>, vector<64xf32>
  // CHECK: ave.hir.vslide %{{.+}}, %{{.+}}, %{{.+}}
  %25 = ave.hir.vslide %even, %odd, %skip : vector<64xf32>, i16 -> vector<64xf32>
  // CHECK: ave.hir.vpack %{{.+}}, 0
  %26 = ave.hir.vpack %12, 0 : vector<64xf16> -> vector<64xf16>
  // CHECK: ave.hir.vector.layout_cast %{{.+}}
  %27 = ave.hir.vector.layout_cast %26 : vector<64xf16> -> vector<128xf16>
  // CHECK: ave.hir.vgather %{{.+}}[%{{.+}}] [%{{.+}}], %{{.+}}
  %28 = ave.hir.vgather %a[%i] [%n], %m : !floats, vector<64xi32>, vector<64xi1> into vector<64xf32>
  // CHECK: ave.hir.vscatter %{{.+}}[%{{.+}}] [%{{.+}}], %{{.+}}, %{{.+}}
  ave.hir.vscatter %a[%i] [%at], %m, %28 : !floats, vector<64xindex>, vector<64xi1>, vector<64xf32>
  // CHECK: ave.hir.membar %{{.+}}
  ave.hir.membar %k
  // CHECK: ave.hir.masked_store <NORM_B32> %{{.+}}[%{{.+}}], %{{.+}}, %{{.+}}
  ave.hir.masked_store <NORM_B32> %a[%i], %t, %x : !floats, vector<64xi1>, vector<64xf32>
  // CHECK: ave.hir.unaligned.masked.store %{{.+}}[%{{.+}}], %{{.+}}, %{{.+}}
  ave.hir.unaligned.masked.store %a[%i], %u, %x : !floats, vector<64xi1>, vector<64xf32>
  // CHECK: ave.hir.store_with_stride %{{.+}}[%{{.+}}], %{{.+}}, %{{.+}}, %{{.+}}
  ave.hir.store_with_stride %a[%i], %i, %m, %x : !floats, vector<64xi1>, vector<64xf32>
  return
}
