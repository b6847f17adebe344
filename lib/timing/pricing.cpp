#include "timing/pricing.h"

#include <algorithm>

namespace tilenpu {
namespace {

Rows rowsOf(const View& view) {
  int64_t bytes = width(view.type);
  Rows rows{bytes, {{1, 0}, {1, 0}, {1, 0}}};
  if (view.isDense()) {
    rows.length *= view.count();
    return rows;
  }
  View runs = view.footprint();
  if (runs.rank > 0 && runs.last().stride == 1)
    rows.length *= runs.axes[--runs.rank].size;
  // Of more than three axes the innermost are kept, so that the rows stay within the array.
  for (int axis = 2; axis >= 0 && runs.rank > 0; --axis) {
    Axis next = runs.axes[--runs.rank];
    rows.axes[axis] = {next.size, next.stride * bytes};
  }
  return rows;
}

const Costs::Path& pathOf(const Instruction& instruction, const Costs& costs) {
  if (instruction.out().space == Space::GM)
    return instruction.pipe() == Pipe::FIX ? costs.fixpipe : costs.store;
  if (instruction.in().space != Space::GM)
    return costs.onChip;
  return instruction.out().space == Space::UB ? costs.toUB : costs.toL1;
}

/// Rows start on a 32-byte block of UB. Those that do not go element by element.
int64_t burstsOf(const Operand& global, const Operand& local, const Rows& rows, bool packsRows) {
  int64_t bursts = global.count() * width(global.type) / rows.length;
  if (local.space != Space::UB)
    return bursts;
  Rows localRows = rowsOf(local);
  bool isDense = localRows.count() == 1 && local.count() == global.count();
  bool packed = bursts > 1 && isDense && rows.length % kBlockBytes != 0;
  return packed && !packsRows ? global.count() : std::max(bursts, localRows.count());
}

/// Units work side by side. The busiest sets the pace, and a share of the others' work shows.
double overlapped(std::initializer_list<double> units, double exposed) {
  double total = 0, busiest = std::max(units);
  for (double unit : units)
    total += unit;
  return busiest + exposed * (total - busiest);
}

struct UnitCycles {
  UnitCycles(const Tally& tally, const std::array<double, kWorkKinds>& costs) {
    for (int kind = 0; kind < kWorkKinds; ++kind) {
      this->*unitOf(static_cast<Work>(kind)) += tally.counts[kind] * costs[kind];
      instructions += tally.counts[kind];
    }
  }

  double arithmetic = 0, divider = 0, exponential = 0, memory = 0, serial = 0, instructions = 0;

private:
  static double UnitCycles::* unitOf(Work work) {
    switch (work) {
    case Work::Divide:
      return &UnitCycles::divider;
    case Work::Exponential:
      return &UnitCycles::exponential;
    case Work::Load:
    case Work::Store:
    case Work::Gather:
      return &UnitCycles::memory;
    case Work::Barrier:
      return &UnitCycles::serial;
    default:
      return &UnitCycles::arithmetic;
    }
  }
};

} // namespace

void priceCubeInstruction(Step& step, const Instruction& instruction, const Costs& costs) {
  const Operand& out = instruction.out();
  int64_t elementBytes = width(instruction.in().type);
  step.latency = costs.cubeLatency;
  step.cycles = costs.cubeStartUp;
  if (step.pipe == Pipe::MTE1) {
    double rate = out.space == Space::L0A   ? costs.toL0A
                  : out.space == Space::L0B ? costs.toL0B
                                            : costs.toBias;
    step.cycles += std::max<int64_t>(out.count() * width(out.type),
                                     instruction.repeats * kFractalRows * kBlockBytes) /
                   rate;
    return;
  }
  double sums = roundUp(out.axes[0].size, kFractalRows) * out.axes[1].size * kFractalRows;
  double depth = instruction.in().axes[2].size * instruction.in().axes[3].size;
  double depthPerCycle = elementBytes == 4 ? costs.cubeDepth32 : kBlockBytes / elementBytes;
  step.cycles += sums / (kFractalRows * kFractalRows) * depth / depthPerCycle;
  step.operations = 2 * sums * depth;
}

const Operand* priceCopy(Step& step, const Instruction& instruction, const Costs& costs) {
  const Operand &from = instruction.in(), &to = instruction.out();
  const Costs::Path& path = pathOf(instruction, costs);
  step.latency = path.latency;
  if (from.space != Space::GM && to.space != Space::GM) {
    step.cycles = std::max(path.startUp, to.count() * width(to.type) / path.rate);
    return nullptr;
  }
  step.kind = Step::Kind::Transfer;
  step.writesGM = to.space == Space::GM;
  const Operand &global = step.writesGM ? to : from, &local = step.writesGM ? from : to;
  step.rows = rowsOf(global);
  double bytes = global.count() * width(global.type);
  double bursts = burstsOf(global, local, step.rows, costs.packsRows);
  double early = std::min(bursts, costs.earlyBursts);
  double forBursts = early * path.burst + (bursts - early) * path.lateBurst;
  forBursts += path.addsBursts ? bytes / path.rate : 0;
  step.cycles = std::max({path.startUp, bytes / path.rate, forBursts}) *
                (global.role == Role::Atomic ? costs.atomicFactor : 1);
  return &global;
}

void priceVectorFunction(Step& step, const Tally& tally, const Costs& costs) {
  UnitCycles units(tally, costs.perRegister);
  step.cycles =
      costs.vectorCall + units.serial +
      overlapped({units.arithmetic, units.divider, units.exponential, units.memory}, costs.exposed);
  step.latency = costs.callLatency;
  step.operations = units.instructions * (kRepeatBytes / 4);
}

void priceSimtFunction(Step& step, const Tally& tally, int64_t loaded, int64_t stored,
                       const Costs& costs) {
  UnitCycles units(tally, costs.perWarp);
  double throughput = std::max((loaded + stored) * costs.sector + tally.atomics * costs.simtAtomic,
                               tally.loadedBytes / costs.fillRate);
  double roundTrips =
      std::max<double>(tally.roundTrips, tally.loads / (tally.warps * costs.loadsInFlight));
  auto cyclesWith = [&](double global) {
    double memory = global + tally.sharedPasses * costs.sharedPass;
    return costs.simtCall + tally.warps * costs.warpStart + units.serial +
           overlapped({units.arithmetic, units.divider, units.exponential, memory}, costs.exposed);
  };
  // An integer division is a long chain, during which a warp has no load under way.
  constexpr int division = static_cast<int>(Work::IntegerDivide);
  double chains = roundTrips > 0 ? tally.counts[division] * costs.perWarp[division] : 0;
  step.cycles = cyclesWith(std::max(throughput, roundTrips * costs.roundTrip + chains));
  step.waiting = step.cycles - cyclesWith(0);
  step.latency = costs.simtLatency;
  step.operations = units.instructions * 32;
}

Slicing::Slicing(const Instruction& multiply, int64_t elementBytes, const Costs& costs)
    : costs(costs), elementBytes(elementBytes) {
  const int64_t* words = multiply.parameters; // As lib/ops/cube.cpp lists them.
  auto fractals = [](int64_t size, int64_t unit) {
    return roundUp(std::clamp<int64_t>(size, 1, 1 << 20), unit);
  };
  int64_t fractalDepth = kBlockBytes / elementBytes;
  m = fractals(words[3], kFractalRows);
  n = fractals(words[2], kFractalRows);
  k = fractals(words[1], fractalDepth);
  hasBias = words[7];
  auto fitting = static_cast<int64_t>(costs.l0Size / 2) / (std::max(m, n) * elementBytes);
  depth = std::max(fitting - fitting % fractalDepth, fractalDepth);
  bool hasWork = words[0] > 0 && words[1] > 0 && words[2] > 0 && words[8] != 0;
  slices = hasWork ? ceilDiv(k, depth) : 0;
}

void Slicing::price(Step& stage, Step& multiply, int64_t slice) const {
  double taken = std::min(depth, k - slice * depth);
  stage.kind = Step::Kind::Stage;
  stage.pipe = Pipe::MTE1;
  stage.cycles = taken * elementBytes * (m / costs.toL0A + n / costs.toL0B) +
                 2 * costs.cubeStartUp + (hasBias && slice == 0 ? 4 * n / costs.toBias : 0);
  double depthPerCycle = elementBytes == 4 ? costs.cubeDepth32 : kBlockBytes / elementBytes;
  multiply.kind = Step::Kind::Multiply;
  multiply.cycles =
      (m / kFractalRows) * (n / kFractalRows) * taken / depthPerCycle + costs.cubeStartUp;
  multiply.operations = 2 * taken * m * n;
  stage.latency = multiply.latency = costs.cubeLatency;
}

} // namespace tilenpu
