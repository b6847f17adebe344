// The control registers of a 910B core.
#pragma once

#include "data/types.h"

namespace tilenpu::isa {

class AutoSync;
class Origin;

/// Bytes [begin, end) of UB, which the program says that an operand starts and stays in.
struct Extent {
  int64_t begin, end;
};

struct State {
  // Fields of `control`.
  static constexpr int kAtomicTypeShift = 6; ///< None, f32, f16, i16, i32, i8, bf16.
  static constexpr int kAtomicKindShift = 9; ///< Add, max, min.
  static constexpr uint64_t kCountMode = uint64_t{1} << 56;
  static constexpr uint64_t kCastsWrap = uint64_t{1} << 59;

  uint64_t control = 0;
  uint64_t mask[2] = {~uint64_t{0}, ~uint64_t{0}}; ///< Lanes from 0 and from 64, or a count.
  int64_t padding = 0;                             ///< The bits that loads pad with.
  const Origin* origin = nullptr;
  AutoSync* autoSync = nullptr; ///< Null if the program has all of its flags and barriers.
  Extent tensors[6];            ///< Those of the next instruction, if the launch is checked.
  int tensorCount = 0;

  bool counts() const { return control & kCountMode; }
};

} // namespace tilenpu::isa
