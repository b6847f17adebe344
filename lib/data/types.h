// Element types and address spaces.
#pragma once

#include <cstdint>

namespace tilenpu {

using std::int32_t, std::int64_t, std::uint16_t, std::uint32_t, std::uint64_t, std::uint8_t;

enum class Type : uint8_t { I1, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64 };

/// Bytes in one element. I1 is packed eight to a byte in memory, and a byte once gathered.
constexpr int64_t width(Type type) {
  constexpr uint8_t widths[] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8};
  return widths[static_cast<int>(type)];
}

constexpr bool isFloat(Type type) { return type >= Type::F16; }
constexpr bool isUnsigned(Type type) { return type >= Type::U8 && type <= Type::U64; }
constexpr bool isHalf(Type type) { return type == Type::F16 || type == Type::BF16; }

/// The signed integer type with the same bits.
constexpr Type bitsOf(Type type) {
  if (type == Type::I1)
    return type;
  int64_t bytes = width(type);
  return bytes == 1 ? Type::I8 : bytes == 2 ? Type::I16 : bytes == 4 ? Type::I32 : Type::I64;
}

enum class Rounding { NearestEven, NearestAway, Floor, Ceil, Truncate, Odd, TruncateAndWrap };

/// The on-chip buffers come first. From L0A on, only the chip's own instructions name them. An
/// immediate is a scalar held in the instruction.
enum class Space : uint8_t { UB, L1, L0C, L0A, L0B, BiasTable, Registers, GM, Immediate };

constexpr int kOnChipSpaces = static_cast<int>(Space::GM);

constexpr bool isOnChip(Space space) { return space < Space::GM; }

constexpr const char* nameOf(Space space) {
  constexpr const char* names[] = {
      "UB", "L1",          "L0C", "L0A", "L0B", "the bias table", "the core's registers",
      "GM", "an immediate"};
  return names[static_cast<int>(space)];
}

/// The region of a GM operand that was made from an integer address.
constexpr int64_t kAnyRegion = -1;

constexpr int64_t kAllLanes = INT64_MAX;

constexpr int64_t ceilDiv(int64_t value, int64_t unit) { return (value + unit - 1) / unit; }
constexpr int64_t roundUp(int64_t value, int64_t unit) { return ceilDiv(value, unit) * unit; }

} // namespace tilenpu

/// Compiles a loop for each vector width; the loader picks the widest that the host has.
#ifdef TILENPU_HAVE_TARGET_CLONES
#define TILENPU_WIDE [[gnu::target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")]]
#else
#define TILENPU_WIDE
#endif
