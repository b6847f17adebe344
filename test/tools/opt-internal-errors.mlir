// A bug in a pass is named as such, and shows no traceback unless one is asked for.
// DEFINE: %{opt} = env -u TILENPU_TRACEBACK not tilenpu-opt %s --load-pass-plugin=%S/Inputs/plugin.py

// RUN: %{opt} --test-crash 2>&1 | FileCheck %s --check-prefix=CRASH
// CRASH-NOT: Traceback
// CRASH: error: internal error in 'test-crash': KeyError: 'oops'

// RUN: %{opt} --test-corrupt 2>&1 | FileCheck %s --check-prefix=CORRUPT
// CORRUPT: opt-internal-errors.mlir:{{[0-9]+}}:{{[0-9]+}}: error: {{.*}}terminator
// CORRUPT: note: internal error: the IR is invalid after 'test-corrupt'

// RUN: not tilenpu-opt %s --load-pass-plugin=%S/Inputs/broken_plugin.py 2>&1 \
// RUN:   | FileCheck %s --check-prefix=PLUGIN
// PLUGIN:      broken_plugin.py:1:8: error: ZeroDivisionError
// PLUGIN-NEXT: SIZE = 1 // 0

func.func @f() {
  return
}
