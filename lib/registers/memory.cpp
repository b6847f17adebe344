// Steps that touch UB.
//
// Slots: a register; the address of the access, and the start and end of its memref; then a mask
// and indices where there are any. Numbers: what to add to each of the three addresses, whether the
// access must be aligned, and its number of elements. Addresses in a memref of i1 count bits.
#include "machine/core.h"
#include "machine/launch.h"
#include "machine/observer.h"
#include "registers/step.h"

#include <algorithm>
#include <cstring>

namespace tilenpu::registers {
namespace {

constexpr int kMask = 4;
constexpr int kIndices = 5;

class Access {
public:
  /// `unit` is how many addresses there are to a byte.
  Access(Frame& frame, const Step& step, int64_t unit = 1)
      : start(address(frame, step, 0)), memref{address(frame, step, 1), address(frame, step, 2)},
        count(step.numbers[4]), frame(frame), step(step), unit(unit) {
    if (frame.ubShadow)
      check();
  }

  /// What a load of `size` addresses finds inside its memref.
  int64_t available(int64_t size) const {
    if (memref.empty())
      return 0;
    requireInside(start, 1);
    return std::min<uint64_t>(size, memref.end - start);
  }

  void read(int64_t first, int64_t size) const {
    requireInside(first, size);
    if (frame.footprints)
      frame.footprints[step.access].add(bytesOf(first, size));
  }

  void write(int64_t first, int64_t size) const {
    read(first, size);
    Core& core = frame.call.core;
    core.buffers[static_cast<int>(Space::UB)].markWritten(bytesOf(first, size));
    if (frame.ubShadow)
      frame.ubShadowPages->markWritten(bytesOf(first, size));
  }

  void foundUndefined() const {
    frame.startShadows();
    frame.call.core.observer->readUndefined(frame.call.core, frame.siteOf(step));
  }

  const int64_t start;
  const Range memref;
  const int64_t count;

private:
  static int64_t address(const Frame& frame, const Step& step, int which) {
    return frame.word(step, 1 + which) + step.numbers[which];
  }

  Range bytesOf(int64_t first, int64_t size) const {
    return unit == 1 ? Range{first, first + size} : Range{first >> 3, (first + size + 7) >> 3};
  }

  void requireInside(int64_t first, int64_t size) const {
    Range allowed = memref & Range{0, frame.ubSize * unit};
    if (first < allowed.begin || first > allowed.end || size > allowed.end - first) [[unlikely]]
      throwOutside({first, first + size});
  }

  std::string subject() const {
    const Site& site = frame.siteOf(step);
    return text("'", site.name, "' ", verbFor(site.operands[0].role));
  }

  [[noreturn]] void throwOutside(Range touched) const {
    const char* units = unit == 1 ? " bytes [" : " bits [";
    throw Fault{FaultKind::OutOfBounds,
                text(subject(), units, touched.begin, ", ", touched.end, ") of UB, ",
                     contains(memref, touched)
                         ? text("which has ", frame.ubSize, " bytes")
                         : text("but its memref is", units, memref.begin, ", ", memref.end, ")"))};
  }

  void check() const {
    for (int slot = 1; slot <= 3; ++slot)
      frame.requireDefined(step, slot);
    int64_t alignment = frame.alignment;
    if (step.numbers[3] && start % (alignment * unit) != 0)
      reportFault({FaultKind::Misaligned,
                   text(subject(), " UB from byte ", start / unit,
                        start % unit ? text(", bit ", start % unit) : "",
                        ", which is not a multiple of ", alignment),
                   {},
                   &frame.siteOf(step)});
  }

  Frame& frame;
  const Step& step;
  int64_t unit;
};

void load(Frame& frame, const Step& step) {
  Access access(frame, step);
  int64_t wanted = access.count * width(step.type), size = access.available(wanted);
  auto take = [&](std::byte* to, const std::byte* memory) {
    if (size > 0)
      std::memcpy(to, memory + access.start, size);
    if (size < wanted)
      std::memset(to + size, kPoison, wanted - size);
  };
  if (size > 0)
    access.read(access.start, size);
  take(frame.value(step, 0), frame.ub);
  if (!frame.ubShadow)
    return;
  if (size > 0 && anyByteSet(frame.ubShadow + access.start, size))
    access.foundUndefined();
  if (size < wanted)
    frame.startShadows();
  if (frame.hasUndefined)
    take(frame.shadow(step, 0), frame.ubShadow);
}

/// Writes `size` bytes of the register, from byte `from` on.
void put(Frame& frame, const Step& step, const Access& access, int64_t address, int64_t from,
         int64_t size) {
  access.write(address, size);
  std::memcpy(frame.ub + address, frame.value(step, 0) + from, size);
  if (frame.hasUndefined)
    std::memcpy(frame.ubShadow + address, frame.shadow(step, 0) + from, size);
  else if (frame.ubShadow)
    std::memset(frame.ubShadow + address, 0, size);
}

void store(Frame& frame, const Step& step) {
  Access access(frame, step);
  put(frame, step, access, access.start, 0, access.count * width(step.type));
}

/// Where an access of `bytes` starts, if it is in bounds and the checker has no fault to find with
/// its address. Otherwise -1.
[[gnu::always_inline]] inline int64_t startIfPlain(const Frame& frame, const Step& step,
                                                   int64_t bytes) {
  int64_t start = frame.word(step, 1) + step.numbers[0];
  if (start < 0 || start > frame.ubSize - bytes || start < frame.word(step, 2) + step.numbers[1] ||
      start + bytes > frame.word(step, 3) + step.numbers[2])
    return -1;
  if (!frame.ubShadow)
    return start;
  bool isUndefined =
      frame.hasUndefined && (*frame.shadow<int64_t>(step, 1) | *frame.shadow<int64_t>(step, 2) |
                             *frame.shadow<int64_t>(step, 3));
  return isUndefined || (step.numbers[3] && start & (frame.alignment - 1)) ? -1 : start;
}

// The usual cases of `load` and `store`, which take no call.
template <int Bytes>
TILENPU_WIDE void loadFixed(Frame& frame, const Step& step) {
  int64_t start = startIfPlain(frame, step, Bytes);
  if (start < 0)
    return load(frame, step);
  if (frame.ubShadow) {
    if (anyByteSet(frame.ubShadow + start, Bytes))
      return load(frame, step);
    frame.footprints[step.access].add({start, start + Bytes});
    if (frame.hasUndefined)
      clearFixed<Bytes>(frame.shadow(step, 0));
  }
  copyFixed<Bytes>(frame.value(step, 0), frame.ub + start);
}

template <int Bytes>
TILENPU_WIDE void storeFixed(Frame& frame, const Step& step) {
  int64_t start = startIfPlain(frame, step, Bytes);
  if (start < 0)
    return store(frame, step);
  Range bytes{start, start + Bytes};
  frame.call.core.buffers[static_cast<int>(Space::UB)].markWritten(bytes);
  copyFixed<Bytes>(frame.ub + start, frame.value(step, 0));
  if (!frame.ubShadow)
    return;
  frame.footprints[step.access].add(bytes);
  frame.ubShadowPages->markWritten(bytes);
  if (frame.hasUndefined)
    copyFixed<Bytes>(frame.ubShadow + start, frame.shadow(step, 0));
  else
    clearFixed<Bytes>(frame.ubShadow + start);
}

/// Chooses those for an element, or for a register or half of one.
template <bool Loads, int... Bytes>
void prepareFixed(Step& step) {
  int64_t bytes = step.numbers[4] * width(step.type);
  ((step.run = bytes != Bytes ? step.run : Loads ? loadFixed<Bytes> : storeFixed<Bytes>), ...);
}

/// The number of active lanes if they are the first ones, else -1.
template <typename Lane>
TILENPU_WIDE int64_t activePrefix(const Lane* mask, int count) {
  uint16_t active = 0, end = 0;
  for (uint16_t i = 0; i < count; ++i) {
    active += mask[i] & 1;
    end = std::max<uint16_t>(end, mask[i] & 1 ? i + 1 : 0);
  }
  return active == end ? active : -1;
}

/// What a store leaves where it is not known whether it stores is not known either.
template <typename T>
void spoilUndecided(Frame& frame, const Step& step, const Access& access) {
  const auto* undecided = frame.shadow<MaskLane<T>>(step, kMask);
  Range allowed = access.memref & Range{0, frame.ubSize};
  for (int64_t i = 0; i < access.count; ++i) {
    Range lane{access.start + i * int64_t{sizeof(T)}, access.start + (i + 1) * int64_t{sizeof(T)}};
    if (undecided[i] & 1 && !lane.empty() && contains(allowed, lane)) {
      access.write(lane.begin, sizeof(T));
      std::memset(frame.ubShadow + lane.begin, kPoison, sizeof(T));
    }
  }
}

template <typename T>
void storeMasked(Frame& frame, const Step& step) {
  const auto* mask = frame.value<MaskLane<T>>(step, kMask);
  int64_t prefix = activePrefix(mask, step.numbers[4]);
  if (prefix == step.numbers[4] && prefix * sizeof(T) == kRegisterBytes && !frame.hasUndefined)
    return storeFixed<kRegisterBytes>(frame, step);
  Access access(frame, step);
  if (prefix > 0)
    put(frame, step, access, access.start, 0, prefix * sizeof(T));
  for (int64_t i = 0; prefix < 0 && i < access.count; ++i) {
    if (mask[i] & 1)
      put(frame, step, access, access.start + i * sizeof(T), i * sizeof(T), sizeof(T));
  }
  if (frame.hasUndefined && anyByteSet(frame.shadow(step, kMask), access.count * sizeof *mask))
    spoilUndecided<T>(frame, step, access);
}

bool bitAt(const std::byte* memory, int64_t bit) {
  return std::to_integer<int>(memory[bit >> 3]) >> (bit & 7) & 1;
}

void setBit(std::byte* memory, int64_t bit, bool value) {
  auto mask = static_cast<std::byte>(1 << (bit & 7));
  memory[bit >> 3] = value ? memory[bit >> 3] | mask : memory[bit >> 3] & ~mask;
}

/// Into a mask whose lanes are of T.
template <typename T>
void loadBits(Frame& frame, const Step& step) {
  Access access(frame, step, 8);
  int64_t size = access.available(access.count);
  if (size > 0)
    access.read(access.start, size);
  auto take = [&](T* to, const std::byte* memory) {
    for (int64_t i = 0; i < kLanes<T>; ++i)
      to[i] = i >= size || bitAt(memory, access.start + i);
  };
  take(frame.value<T>(step, 0), frame.ub);
  if (!frame.ubShadow)
    return;
  T undefined[kLanes<T>];
  take(undefined, frame.ubShadow);
  if (std::count(undefined, undefined + size, 1) > 0)
    access.foundUndefined();
  if (size < kLanes<T>)
    frame.startShadows();
  if (frame.hasUndefined)
    std::ranges::copy(undefined, frame.shadow<T>(step, 0));
}

template <typename T>
void storeBits(Frame& frame, const Step& step) {
  Access access(frame, step, 8);
  const T *bits = frame.value<T>(step, 0), *mask = frame.value<T>(step, kMask);
  int64_t first = 0, end = access.count;
  for (; end > 0 && !(mask[end - 1] & 1); --end) {
  }
  for (; first < end && !(mask[first] & 1); ++first) {
  }
  if (first < end)
    access.write(access.start + first, end - first);
  for (int64_t i = first; i < end; ++i) {
    if (mask[i] & 1)
      setBit(frame.ub, access.start + i, bits[i] & 1);
    bool undecided = frame.hasUndefined && frame.shadow<T>(step, kMask)[i] & 1;
    if (frame.ubShadow && (mask[i] & 1 || undecided))
      setBit(frame.ubShadow, access.start + i,
             undecided || (frame.hasUndefined && frame.shadow<T>(step, 0)[i] & 1));
  }
}

/// Calls `visit(address, byte of the register)` for each active lane. The last number is the width
/// of an index.
template <typename T, typename Index, typename Visit>
void forEachIndex(Frame& frame, const Step& step, const Access& access, Visit visit) {
  const Index* indices = frame.value<Index>(step, kIndices);
  const auto* mask = frame.value<MaskLane<Index>>(step, kMask);
  constexpr int64_t kPitch = std::max(sizeof(T), sizeof *mask);
  for (int64_t i = 0; i < std::min(kLanes<T>, kLanes<Index>); ++i) {
    if (frame.hasUndefined && (frame.shadow<MaskLane<Index>>(step, kMask)[i] & 1 ||
                               (mask[i] & 1 && frame.shadow<Index>(step, kIndices)[i])))
      frame.call.core.observer->usedUndefined(frame.call.core, frame.siteOf(step));
    if (mask[i] & 1)
      visit(access.start + std::min<uint64_t>(indices[i], UINT32_MAX) * sizeof(T), i * kPitch);
  }
}

/// The highest index, and whether all lanes are active.
template <typename Index>
TILENPU_WIDE std::pair<Index, bool> highestIndex(const Index* indices, const MaskLane<Index>* mask,
                                                 int64_t count) {
  Index highest = 0;
  MaskLane<Index> all = 1;
  for (int64_t i = 0; i < count; ++i) {
    highest = std::max(highest, indices[i]);
    all &= mask[i];
  }
  return {highest, all};
}

/// Gathers a whole register if no checker watches and every lane is active and in bounds.
template <typename T, typename Index>
bool gatherAtOnce(Frame& frame, const Step& step, const Access& access) {
  if (frame.ubShadow || kLanes<T> != kLanes<Index>)
    return false;
  const Index* indices = frame.value<Index>(step, kIndices);
  auto [highest, allActive] =
      highestIndex(indices, frame.value<MaskLane<Index>>(step, kMask), kLanes<Index>);
  Range allowed = access.memref & Range{0, frame.ubSize};
  if (!allActive || access.start < allowed.begin || access.start >= allowed.end ||
      highest >= uint64_t(allowed.end - access.start) / sizeof(T))
    return false;
  const std::byte* first = frame.ub + access.start;
  T* out = frame.value<T>(step, 0);
  for (int64_t i = 0; i < kLanes<T>; ++i)
    std::memcpy(out + i, first + indices[i] * sizeof(T), sizeof(T));
  return true;
}

template <typename T, typename Index>
void gatherLanes(Frame& frame, const Step& step) {
  Access access(frame, step);
  if (gatherAtOnce<T, Index>(frame, step, access))
    return;
  std::byte* out = frame.value(step, 0);
  std::memset(out, 0, bytesOf(step.type));
  if (frame.hasUndefined)
    std::memset(frame.shadow(step, 0), 0, bytesOf(step.type));
  forEachIndex<T, Index>(frame, step, access, [&](int64_t address, int64_t lane) {
    access.read(address, sizeof(T));
    std::memcpy(out + lane, frame.ub + address, sizeof(T));
    T undefined = 0;
    if (frame.ubShadow)
      std::memcpy(&undefined, frame.ubShadow + address, sizeof(T));
    if (undefined) {
      access.foundUndefined();
      std::memcpy(frame.shadow(step, 0) + lane, &undefined, sizeof(T));
    }
  });
}

/// Of lanes with one address, the last wins.
template <typename T, typename Index>
void scatterLanes(Frame& frame, const Step& step) {
  Access access(frame, step);
  forEachIndex<T, Index>(frame, step, access, [&](int64_t address, int64_t lane) {
    put(frame, step, access, address, lane, sizeof(T));
  });
}

template <bool Gathers>
void prepareIndexed(Step& step) {
  step.run = withWidth(width(step.type), [&]<typename T>() {
    return withWidth(step.numbers[5], []<typename Index>() -> Action {
      if constexpr (sizeof(Index) == 1)
        return nullptr;
      else
        return Gathers ? gatherLanes<T, Index> : scatterLanes<T, Index>;
    });
  });
}

void prepareMaskedStore(Step& step) {
  step.run = withWidth(width(step.type), []<typename T>() -> Action { return storeMasked<T>; });
}

template <bool Loads>
void prepareBits(Step& step) {
  step.run = withWidth(width(step.type), []<typename T>() -> Action {
    return Loads ? loadBits<MaskLane<T>> : storeBits<MaskLane<T>>;
  });
}

const Register kinds{
    {"load", Work::Load, load, nullptr, prepareFixed<true, 2, 4, 128, 256>},
    {"load_bits", Work::Load, nullptr, nullptr, prepareBits<true>},
    {"store", Work::Store, store, nullptr, prepareFixed<false, 2, 4, 128, 256>},
    {"store_masked", Work::Store, nullptr, nullptr, prepareMaskedStore},
    {"store_bits", Work::Store, nullptr, nullptr, prepareBits<false>},
    {"gather", Work::Gather, nullptr, nullptr, prepareIndexed<true>},
    {"scatter", Work::Gather, nullptr, nullptr, prepareIndexed<false>},
};

} // namespace
} // namespace tilenpu::registers
