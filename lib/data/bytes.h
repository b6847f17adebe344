// Runs of bytes. Those of a fixed length take the widest registers of the function that uses them.
#pragma once

#include "data/types.h"

#include <cstddef>

namespace tilenpu {

struct alignas(64) CacheLine {
  std::byte bytes[64];
};

/// `Bytes` is a power of two. Runs of up to a cache line may overlap.
template <int Bytes>
[[gnu::always_inline]] inline void copyFixed(std::byte* to, const std::byte* from) {
  constexpr int kPiece = Bytes < 64 ? Bytes : 64;
  typedef uint8_t Piece __attribute__((vector_size(kPiece), aligned(1)));
#pragma GCC unroll 8
  for (int at = 0; at < Bytes; at += kPiece)
    *reinterpret_cast<Piece*>(to + at) = *reinterpret_cast<const Piece*>(from + at);
}

/// A memset of this length would be a string instruction, which is slow to start.
template <int Bytes>
[[gnu::always_inline]] inline void clearFixed(std::byte* to) {
  constexpr int kPiece = Bytes < 64 ? Bytes : 64;
  typedef uint8_t Piece __attribute__((vector_size(kPiece), aligned(1)));
#pragma GCC unroll 8
  for (int at = 0; at < Bytes; at += kPiece)
    *reinterpret_cast<Piece*>(to + at) = Piece{};
}

bool anyByteSet(const std::byte* bytes, int64_t count);

} // namespace tilenpu
