#include "isa/lanes.h"

#include <algorithm>

namespace tilenpu::isa {
namespace {

constexpr int kMaxStreams = 4;

/// Lanes on a grid: `rows` times, `pitch` apart, `length` lanes that are `step` apart.
struct Patch {
  int64_t first, length, step = 1, rows = 1, pitch = 0;
};

class LaneEmitter {
public:
  LaneEmitter(Emitter& emitter, const Form& form, std::span<const Stream> streams,
              int64_t parameter)
      : emitter(emitter), form(form), streams(streams), parameter(parameter) {
    for (const Stream& stream : streams) {
      if (!stream.isLinear()) {
        shortestBlock = std::min(shortestBlock, stream.perBlock);
        longestBlock = std::max(longestBlock, stream.perBlock);
      }
    }
  }

  void emit(Repeats repeats) {
    for (LaneMask left = repeats.count > 0 ? repeats.mask : 0; left != 0;) {
      Patch patch = takePatch(left);
      emit(repeats.first, repeats.count, patch);
    }
  }

  void emit(int64_t first, int64_t count, Patch patch) {
    Operand operands[kMaxStreams];
    for (size_t i = 0; i < streams.size(); ++i) {
      const Stream& stream = streams[i];
      Operand& operand = operands[i];
      static_cast<OperandPlace&>(operand) = stream.start;
      operand.type = stream.start.type;
      operand.offset =
          stream.start.offset + first * stream.repeatStride + stream.offsetOf(patch.first);
      operand.setAxes({{count, stream.repeatStride},
                       {patch.rows, stream.offsetOf(patch.pitch)},
                       {patch.length, patch.step * stream.laneStride}});
    }
    joinAxes({operands, streams.size()});
    emitter.emit(form, {operands, streams.size()}, {parameter});
  }

private:
  /// Takes as many of the lowest lanes as every operand can give as one view.
  Patch takePatch(LaneMask& mask) const {
    int64_t first = lowestLane(mask), run = lowestLane(~(mask >> first));
    if (run == 1 && longestBlock == 0 && mask >> first > 1)
      return takeEvenlySpaced(mask, first);
    Patch patch{first, run};
    if (longestBlock > 0) {
      patch.length = std::min(run, shortestBlock - first % shortestBlock);
      patch.pitch = shortestBlock;
      if (patch.length == shortestBlock && shortestBlock == longestBlock)
        patch.rows = run / shortestBlock;
    }
    mask &= ~firstLanes(first + patch.rows * patch.length);
    return patch;
  }

  static Patch takeEvenlySpaced(LaneMask& mask, int64_t first) {
    Patch patch{first, 0, lowestLane(mask & (mask - 1)) - first};
    for (; mask != 0 && lowestLane(mask) == first + patch.length * patch.step; ++patch.length)
      mask &= mask - 1;
    return patch;
  }

  Emitter& emitter;
  const Form& form;
  std::span<const Stream> streams;
  int64_t parameter;
  int64_t shortestBlock = kRepeat, longestBlock = 0; ///< Of the operands that are not linear.
};

Range bytesOf(const Stream& stream, int64_t repeats, int64_t lanes) {
  int64_t last = (repeats - 1) * stream.repeatStride + stream.offsetOf(lanes - 1);
  int64_t size = width(stream.start.type);
  int64_t begin = stream.start.address + stream.start.offset * size;
  return {begin, begin + (last + (stream.isLinear() ? 1 : stream.perBlock)) * size};
}

/// Whether a repeat may read what an earlier one wrote. They must then run one by one.
bool areChained(std::span<const Stream> streams, int64_t repeats, int64_t lanes) {
  const Stream& out = streams.back();
  if (repeats < 2 || out.start.type == Type::I1)
    return false;
  Range written = bytesOf(out, repeats, lanes);
  return std::ranges::any_of(streams.first(streams.size() - 1), [&](const Stream& in) {
    if (in.start.space != Space::UB || in.start.type == Type::I1)
      return false;
    Range read = bytesOf(in, repeats, lanes);
    bool isInPlace = read == written && in.repeatStride == out.repeatStride &&
                     in.blockStride == out.blockStride &&
                     out.repeatStride > out.offsetOf(lanes - 1);
    return !(read & written).empty() && !isInPlace;
  });
}

} // namespace

std::array<Repeats, 2> activeRepeats(Emitter& emitter, int64_t lanes, int64_t repeats) {
  const State& state = emitter.core.isa;
  if (state.counts()) {
    auto count = static_cast<int64_t>(state.mask[0]);
    emitter.requireRange("a count", count, 0, UINT32_MAX);
    emitter.repeats = ceilDiv(count, lanes);
    return {{{0, count / lanes, firstLanes(lanes)},
             {count / lanes, count % lanes != 0, firstLanes(count % lanes)}}};
  }
  emitter.requireRange("a number of repeats", repeats, 0, kMaxRepeats);
  emitter.repeats = repeats;
  LaneMask mask = (LaneMask{state.mask[1]} << 64 | state.mask[0]) & firstLanes(lanes);
  return {{{0, mask != 0 ? repeats : 0, mask}, {0, 0, 0}}};
}

Stream Stream::of(const Emitter& emitter, Strided operand, Type type, int strideBits) {
  emitter.requireAligned(inUB(operand.address));
  emitter.requireRange("a block stride", operand.blockStride, 0, strideBits > 8 ? 65535 : 255);
  emitter.requireRange("a repeat stride", operand.repeatStride, 0, (1 << strideBits) - 1);
  int64_t perBlock = kBlock / width(type);
  return {operandAt(inUB(operand.address), type, {}), perBlock, 1, operand.blockStride * perBlock,
          operand.repeatStride * perBlock};
}

Stream Stream::packed(Pointer start, Type type, int64_t lanes) {
  return {operandAt(start, type, {}), 1, 1, 1, lanes};
}

void emitLanes(Emitter& emitter, const Form& form, std::initializer_list<Stream> list,
               int64_t lanes, const std::array<Repeats, 2>& active, int64_t parameter) {
  std::span streams(list.begin(), list.size());
  LaneEmitter patches(emitter, form, streams, parameter);
  auto [whole, rest] = active;
  int64_t reach = laneLimit(whole.count > 0 ? whole.mask : rest.mask);
  if (areChained(streams, whole.count + rest.count, reach)) {
    for (int64_t repeat = 0; repeat < whole.count; ++repeat)
      patches.emit({repeat, 1, whole.mask});
    return patches.emit(rest);
  }
  auto isContiguous = [&](const Stream& stream) {
    return stream.isLinear() && stream.repeatStride == lanes * stream.laneStride;
  };
  if (whole.mask == firstLanes(lanes) && std::ranges::all_of(streams, isContiguous))
    return patches.emit(0, 1, {0, whole.count * lanes + laneLimit(rest.mask)});
  patches.emit(whole);
  patches.emit(rest);
}

void joinAxes(std::span<Operand> operands) {
  int rank = 0;
  for (int axis = 0; axis < operands[0].rank; ++axis) {
    int64_t size = operands[0].axes[axis].size;
    if (size == 1)
      continue;
    bool joins = rank > 0 && std::ranges::all_of(operands, [&](const Operand& operand) {
                   return operand.axes[rank - 1].stride == size * operand.axes[axis].stride;
                 });
    rank += !joins;
    for (Operand& operand : operands) {
      Axis& kept = operand.axes[rank - 1];
      kept = {joins ? kept.size * size : size, operand.axes[axis].stride};
    }
  }
  for (Operand& operand : operands) {
    if (rank == 0)
      operand.axes[0] = {1, 1};
    operand.rank = std::max(rank, 1);
  }
}

} // namespace tilenpu::isa
