// Where the threads of a group reach with one load, store or atomic.
#pragma once

#include "simt/group.h"

namespace tilenpu::simt {

/// Consecutive threads whose elements are evenly spaced, and in bounds.
struct Piece {
  int thread;
  int count;
  int64_t address; ///< Of the first element, from the start of UB, the stack or the region.
  int64_t stride;  ///< In bytes.
  std::byte* data; ///< The first element.
};

class Access {
public:
  Access(Group& group, const Step& step);

  /// Calls `visit(piece)` for all active threads, in their order, after checking each piece.
  template <typename Visit>
  void forEachPiece(Visit&& visit) {
    auto admit = [&](int thread, int count, int64_t address, int64_t stride) {
      Piece piece{thread, count, address + window.shift, stride, window.base + address};
      if (space == kStack)
        piece.data += thread * group.context->program.stackBytes;
      if (isObserved)
        observe(piece);
      visit(piece);
    };
    auto alone = [&](int thread) {
      int64_t address = addressOf(thread);
      if (!hasOneRegion || !isInside(address))
        bind(thread, address);
      admit(thread, 1, address, 0);
    };
    auto evenly = [&](int first, int end) {
      int64_t address = addressOf(first), stride = addressOf(first + 1) - address;
      if (!isInside(address))
        bind(first, address);
      if (stride >> 40 != stride >> 63 || !isInside(address + stride * (end - first - 1)))
        return false;
      admit(first, end - first, address, stride);
      return true;
    };
    group.active.forEachRun([&](int first, int end) {
      for (int stop; first < end; first = stop) {
        stop = evenEnd(first, end);
        if (stop - first > 1 && evenly(first, stop))
          continue;
        stop = std::max(stop, std::min<int>(end, roundUp(first + 1, kWarpSize)));
        for (int thread = first; thread < stop; ++thread)
          alone(thread);
      }
    });
    if (warpCount > 0)
      tallyWarp();
  }

  /// For packed bits: which bit of its byte a thread's element is.
  int bitOf(int thread) const { return index.at(thread) & 7; }

  Group& group;
  const Step& step;
  const Role role;
  const Type type;
  const Space space;
  const int64_t bytes;

private:
  int64_t addressOf(int thread) const {
    int64_t element = index.at(thread);
    return start.at(thread) + (type == Type::I1 ? element >> 3 : element * bytes);
  }
  bool isInside(int64_t address) const {
    return address >= window.valid.begin && address < window.valid.end;
  }
  /// The end of the threads from `first` on that can be one piece, or else `first`.
  int evenEnd(int first, int end) const;
  /// Finds the storage that a thread's element is in, or throws.
  void bind(int thread, int64_t address);
  Operand operandOf(const Piece& piece) const;

  // In observed.cpp.
  void observe(const Piece& piece);
  void tally(const Piece& piece);
  void tallyWarp();
  void requireAligned(const Piece& piece) const;
  void findRaces(const Piece& piece);
  void findRace(const Piece& piece, int thread);
  void watch(Range storage, int thread, int64_t address);
  void traceUndefined(const Piece& piece, std::byte* shadow);

  const bool isObserved;
  const Value &regions, &start, &index;
  bool hasOneRegion;
  Window& window;

  // What has yet to be told to the tally.
  int64_t warpAddresses[kWarpSize];
  int warpCount = 0;
  int talliedWarp = -1;
  int64_t talliedRegion = kAnyRegion;
};

} // namespace tilenpu::simt
