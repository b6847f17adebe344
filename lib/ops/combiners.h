// The functions that element-wise ops, reductions, scans and atomics share.
#pragma once

namespace tilenpu {

struct Add {
  auto operator()(auto a, auto b) const { return a + b; }
};

struct Multiply {
  auto operator()(auto a, auto b) const { return a * b; }
};

// Both propagate NaN.
struct Maximum {
  auto operator()(auto a, auto b) const { return (a > b) | (a != a) ? a : b; }
};

struct Minimum {
  auto operator()(auto a, auto b) const { return (a < b) | (a != a) ? a : b; }
};

struct BitAnd {
  auto operator()(auto a, auto b) const { return a & b; }
};

struct BitOr {
  auto operator()(auto a, auto b) const { return a | b; }
};

struct BitXor {
  auto operator()(auto a, auto b) const { return a ^ b; }
};

} // namespace tilenpu
