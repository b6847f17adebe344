// A bug in a plugin is shown at its line, with no traceback unless one is asked for.
// DEFINE: %{opt} = env -u TILENPU_TRACEBACK not tilenpu-opt --load-pass-plugin=%S/Inputs/plugin.py

// RUN: %{opt} %s --test-crash 2>&1 | FileCheck %s --check-prefixes=CRASH
// CRASH-NOT:  Traceback
// CRASH:      plugin.py:{{[0-9]+}}:9: error: pass 'test-crash' raised KeyError: 'oops'
// CRASH-NEXT: raise KeyError("oops")
// CRASH:      note: to reproduce it: tilenpu-opt {{.*}}test-crash-{{.*}}.mlir --run-reproducer --load-pass-plugin=

// RUN: rm -f %t
// RUN: %{opt} %s --test-tag --test-corrupt --mlir-pass-pipeline-crash-reproducer=%t \
// RUN:   --mlir-print-ir-after-failure 2>&1 | FileCheck %s --check-prefixes=DUMP,CORRUPT
// DUMP-NOT: After test-tag
// DUMP:     IR Dump After test-corrupt Failed
// CORRUPT:  opt-internal-errors.mlir:{{[0-9]+}}:{{[0-9]+}}: error: {{.*}}terminator
// CORRUPT:  note: the IR is invalid after 'test-corrupt'

// The reproducer has the IR just before the pass, with its locations, and fails in the same way.
// RUN: FileCheck %s --check-prefix=REPRODUCER < %t
// RUN: %{opt} %t --run-reproducer 2>&1 | FileCheck %s --check-prefix=CORRUPT
// REPRODUCER: test.tag
// REPRODUCER: pipeline: "builtin.module(test-corrupt)"

// Success leaves none.
// RUN: tilenpu-opt %s --cse --mlir-pass-pipeline-crash-reproducer=%t && not test -e %t

// RUN: not tilenpu-opt %s --load-pass-plugin=%S/Inputs/broken_plugin.py 2>&1 \
// RUN:   | FileCheck %s --check-prefix=PLUGIN
// PLUGIN:      broken_plugin.py:1:8: error: ZeroDivisionError
// PLUGIN-NEXT: SIZE = 1 // 0

func.func @f() {
  return
}
