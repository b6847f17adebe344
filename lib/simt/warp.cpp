// Shuffles and reductions within a warp, and what a thread asks or tells the outside.
#include "machine/core.h"
#include "machine/launch.h"
#include "ops/debug.h"
#include "simt/group.h"
#include "simt/races.h"

namespace tilenpu::simt {
namespace {

using Lanes = std::array<int32_t, kWarpSize>;

/// Each operand has five bits.
int sourceLane(ShuffleKind kind, int lane, int segmentMask, int clamp, int index) {
  int first = lane & segmentMask, bound = first | (clamp & ~segmentMask);
  int source = kind == ShuffleKind::Up          ? lane - index
               : kind == ShuffleKind::Down      ? lane + index
               : kind == ShuffleKind::Butterfly ? lane ^ index
                                                : first | (index & ~segmentMask);
  return (kind == ShuffleKind::Up ? source >= bound : source <= bound) ? source : lane;
}

TILENPU_WIDE void sourceLanes(Lanes& out, ShuffleKind kind, const int32_t* segmentMasks,
                              const int32_t* clamps, const int32_t* indices) {
  constexpr int kBits = kWarpSize - 1;
#pragma omp simd
  for (int lane = 0; lane < kWarpSize; ++lane)
    out[lane] = sourceLane(kind, lane, segmentMasks[lane] & kBits, clamps[lane] & kBits,
                           indices[lane] & kBits);
}

/// Permutes the lanes of each of the warps alike.
template <typename T>
TILENPU_WIDE void permute(T* results, Source from, const Lanes& sources, int firstWarp,
                          int endWarp) {
  for (int warp = firstWarp; warp < endWarp; ++warp) {
    T* out = results + warp * kWarpSize;
    const T* in = from.of<T>(warp);
#if __has_builtin(__builtin_shuffle)
    if constexpr (sizeof(T) == 4) {
      using Half [[gnu::vector_size(sizeof(Lanes) / 2), gnu::aligned(4)]] = int32_t;
      const Half *halves = reinterpret_cast<const Half*>(in),
                 *picks = reinterpret_cast<const Half*>(&sources);
      for (int half = 0; half < 2; ++half)
        reinterpret_cast<Half*>(out)[half] = __builtin_shuffle(halves[0], halves[1], picks[half]);
      continue;
    }
#endif
    for (int lane = 0; lane < kWarpSize; ++lane)
      out[lane] = in[sources[lane]];
  }
}

/// Parts each pair of neighbours.
TILENPU_WIDE void foldLanes(int32_t* lower, int32_t* upper, const int32_t* in, int count) {
#pragma omp simd
  for (int i = 0; i < count; ++i)
    lower[i] = in[2 * i], upper[i] = in[2 * i + 1];
}

/// Copies the active warps, with `identity` in the lanes that are not active.
void fillIdleLanes(int32_t* lanes, Source in, const Mask& active, int32_t identity) {
  for (int warp = active.firstWarp(); warp < active.endWarp(); ++warp, lanes += kWarpSize) {
    std::copy_n(in.of<int32_t>(warp), kWarpSize, lanes);
    for (uint32_t idle = ~active.lanes(warp); idle; idle &= idle - 1)
      lanes[std::countr_zero(idle)] = identity;
  }
}

/// Tells the checker of a shuffle in these warps.
void traceShuffle(Group& group, const Step& step, const Lanes& sources, int firstWarp,
                  int endWarp) {
  const Mask &active = group.active, &incoming = group.undefined[step.inputs[0]];
  bool isPlain = incoming.empty() && active.isSpan && (active.begin | active.end) % kWarpSize == 0;
  for (int warp = firstWarp; warp < endWarp; ++warp) {
    if (isPlain || active.lanes(warp))
      group.context->races->converge(warp);
    // The chip gives no defined value for a lane that is not active.
    uint32_t bad = isPlain ? 0 : ~active.lanes(warp) | incoming.lanes(warp);
    auto readsBad = [&](int thread) { return bad >> sources[thread % kWarpSize] & 1; };
    Mask& undefined = group.undefined[step.output];
    if (bad)
      undefined = undefined | Mask::where(active & Mask::ofWarp(warp), readsBad);
  }
}

} // namespace

void shuffle(Group& group, const Step& step) {
  group.count(Work::Permute, group.out(step).isWide ? 2 : 1);
  const Mask& active = group.active;
  ThreadRaces* races = group.context->races;
  if (races) {
    group.requireDefined(step, 1, 4, "the lane");
    group.undefined[step.output] = {};
  }
  Source in[4];
  for (int i = 0; i < 4; ++i)
    in[i] = group.in(step, i).source(group.threads);
  Value& result = group.out(step);
  alignas(64) Lanes sources;
  // Unless the pattern differs from warp to warp, it is worked out once.
  int together = in[1].step || in[2].step || in[3].step ? 1 : active.endWarp() - active.firstWarp();
  for (int first = active.firstWarp(); first < active.endWarp(); first += together) {
    sourceLanes(sources, static_cast<ShuffleKind>(step.option), in[1].of<int32_t>(first),
                in[2].of<int32_t>(first), in[3].of<int32_t>(first));
    if (result.isWide)
      permute(result.overwrite<int64_t>(), in[0], sources, first, first + together);
    else
      permute(result.overwrite<int32_t>(), in[0], sources, first, first + together);
    if (races)
      traceShuffle(group, step, sources, first, first + together);
  }
}

/// All warps are reduced at once, as a tree in which neighbours combine first.
void reduce(Group& group, const Step& step) {
  group.count(Work::Reduce);
  const Mask& active = group.active;
  alignas(64) int32_t lanes[kMaxThreads], even[kMaxThreads / 2], odd[kMaxThreads / 2];
  std::fill_n(even, kWarpSize, 0), std::fill_n(odd, kWarpSize, 0);
  fillIdleLanes(lanes, group.in(step, 0).source(group.threads), active, step.option);
  int warps = active.endWarp() - active.firstWarp();
  Source halves[] = {{reinterpret_cast<std::byte*>(even), sizeof(Lanes)},
                     {reinterpret_cast<std::byte*>(odd), sizeof(Lanes)}};
  for (int left = warps * kWarpSize / 2; left >= warps; left /= 2) {
    foldLanes(even, odd, lanes, left);
    step.function->loop(reinterpret_cast<std::byte*>(lanes), halves, 0, ceilDiv(left, kWarpSize));
  }
  int32_t* results = group.out(step).overwrite<int32_t>() + active.firstWarp() * kWarpSize;
  for (int warp = 0; warp < warps; ++warp)
    std::fill_n(results + warp * kWarpSize, kWarpSize, lanes[warp]);
  if (ThreadRaces* races = group.context->races) {
    Mask bad = group.undefined[step.inputs[0]] & active;
    group.undefined[step.output] = Mask::choose(active, [&](int warp) {
      races->converge(warp);
      return bad.lanes(warp) ? ~0u : 0;
    });
  }
}

void query(Group& group, const Step& step) {
  const Context& context = *group.context;
  const Launch& launch = *context.core.launch;
  auto [x, y, z] = launch.grid;
  int64_t program = context.programIndex;
  Value& result = group.out(step);
  if (context.races)
    group.undefined[step.output] = {};
  switch (static_cast<Query>(step.option)) {
  case Query::Thread:
    return result.set(Value::Form::Affine, 0, context.program.threads > 1);
  case Query::ProgramX:
    return result.setUniform(program / (y * z));
  case Query::ProgramY:
    return result.setUniform(program / z % y);
  case Query::ProgramZ:
    return result.setUniform(program % z);
  case Query::GridX:
    return result.setUniform(x);
  case Query::GridY:
    return result.setUniform(y);
  case Query::GridZ:
    return result.setUniform(z);
  case Query::Block:
    return result.setUniform(context.core.block->index);
  case Query::RegionAddress:
    const Value& regions = group.in(step, 0);
    auto addressIn = [&](int thread) {
      int64_t region = regions.at(thread);
      return region == kAnyRegion ? 0 : launch.memory.regions[region].pointer;
    };
    if (regions.isUniform())
      return result.setUniform(addressIn(0));
    group.active.forEach([&](int t) { result.overwrite<int64_t>()[t] = addressIn(t); });
  }
}

/// Triton's format, with the thread for the index. The site has the type of the value, if any.
void print(Group& group, const Step& step) {
  Launch& launch = *group.context->core.launch;
  const Site& site = *step.site;
  std::string heading = "pid " + launch.programId(group.context->programIndex), lines;
  group.active.forEach([&](int thread) {
    lines += text(heading, " idx (", thread, ")", site.text);
    for (const OperandSite& operand : site.operands) {
      int64_t bits = group.in(step, 0).at(thread);
      lines += formatElement(View::of(&bits, operand.type, {}), step.option);
    }
    lines += "\n";
  });
  std::lock_guard lock(launch.printing);
  launch.printed[group.context->programIndex] += lines;
}

void assertAll(Group& group, const Step& step) {
  if (group.context->races)
    group.requireDefined(step, 0, 1, "the condition");
  Mask failed = group.active.without(group.in(step, 0).whereTrue(group.active));
  const std::string& message = step.site->text;
  if (!failed.empty())
    reportFault({FaultKind::Assertion,
                 text(message.empty() ? "the condition is false" : message, " in ", failed.name()),
                 {},
                 step.site});
}

} // namespace tilenpu::simt
