// The constants of the timing model. tilenpu/_targets/timing.py gives each its meaning and source.
#pragma once

#include "timing/tally.h"

#include <array>
#include <map>

namespace tilenpu {

/// Times are in core cycles, and rates in bytes a cycle.
class Costs {
  std::map<std::string, double> figures;

public:
  explicit Costs(std::map<std::string, double> named) : figures(std::move(named)) {}

  struct Path {
    double rate, startUp, burst, lateBurst, latency;
    bool addsBursts;
  };

  struct VectorOp {
    double narrow, wide, steps;

    double perRepeat(int64_t elementBytes) const { return elementBytes < 4 ? narrow : wide; }
  };

  /// Of an operation of the library, or of the family that its name starts with.
  VectorOp vectorOp(std::string name) const {
    while (!figures.contains("vector.ops." + name + ".steps")) {
      size_t end = name.rfind('_');
      name = end == std::string::npos ? "other" : name.substr(0, end);
    }
    name = "vector.ops." + name;
    return {at(name + ".narrow"), at(name + ".wide"), at(name + ".steps")};
  }

  const double launchFixed = at("launch.fixed"), vectorBlock = at("launch.vector_block"),
               cubeBlock = at("launch.cube_block"), nextBlock = at("launch.next_block");

  const double linkRate = at("link.rate"), linkLatency = at("link.latency"),
               linkRequest = at("link.request");

  const int64_t queueDepth = at("sync.queue_depth");
  const double flag = at("sync.flag"), crossCoreFlag = at("sync.cross_core_flag"),
               gridFlag = at("sync.grid_flag");

  const int64_t scalarOp = at("scalar.op"), scalarDivision = at("scalar.division"),
                scalarRoutine = at("scalar.routine"), scalarBranch = at("scalar.branch"),
                scalarLoad = at("scalar.load"), scalarStore = at("scalar.store"),
                scalarMiss = at("scalar.miss"), scalarCache = at("scalar.cache_size"),
                scalarLine = at("scalar.cache_line"), issue = at("scalar.issue"),
                issueFlag = at("scalar.issue_flag");

  const double hbmRate = at("memory.hbm_rate"), hbmLatency = at("memory.hbm_latency"),
               hbmQueueing = at("memory.hbm_queueing"), writeBack = at("memory.write_back"),
               unalignedRow = at("memory.unaligned_row"), l2Rate = at("memory.l2_rate"),
               l2WriteRate = at("memory.l2_write_rate"), l2Size = at("memory.l2_size"),
               l2Request = at("memory.l2_request"), l2Row = at("memory.l2_row"),
               missRate = at("memory.miss_rate"), missRow = at("memory.miss_row"),
               atomicFactor = at("memory.atomic_factor");

  const Path toUB = path("dma.to_ub"), toL1 = path("dma.to_l1"), store = path("dma.store"),
             fixpipe = path("dma.fixpipe"), onChip = path("dma.on_chip");
  const double earlyBursts = at("dma.early_bursts");
  const bool packsRows = at("dma.packs_rows");

  const double l0Size = at("cube.l0_size"), toL0A = at("cube.to_l0a"), toL0B = at("cube.to_l0b"),
               toBias = at("cube.to_bias"), cubeDepth32 = at("cube.depth_of_f32"),
               cubeStartUp = at("cube.start_up"), cubeLatency = at("cube.latency");

  const double vectorStartUp = at("vector.start_up"), vectorLatency = at("vector.latency"),
               bankConflict = at("vector.bank_conflict"), rowReduction = at("vector.row_reduction"),
               blockConflicts = at("vector.block_conflicts"),
               stridedElement = at("vector.strided_element");
  const bool hasRoutines = at("vector.has_routines");

  const std::array<double, kWorkKinds> perRegister = work("functions.per_register"),
                                       perWarp = work("functions.per_warp");
  const int64_t hbmLine = at("functions.hbm_line");
  const double vectorCall = at("functions.vector_call"),
               callLatency = at("functions.vector_latency"), simtCall = at("functions.simt_call"),
               simtLatency = at("functions.simt_latency"), warpStart = at("functions.warp_start"),
               exposed = at("functions.exposed"), sharedPass = at("functions.shared_pass"),
               sector = at("functions.sector"), fillRate = at("functions.fill_rate"),
               loadsInFlight = at("functions.loads_in_flight"), simtAtomic = at("functions.atomic"),
               simtCache = at("functions.cache_size"), roundTrip = at("functions.round_trip");

private:
  double at(const std::string& name) const { return figures.at(name); }

  Path path(const std::string& name) const {
    return {at(name + ".rate"),       at(name + ".start_up"), at(name + ".burst"),
            at(name + ".late_burst"), at(name + ".latency"),  at(name + ".adds_bursts") != 0};
  }

  std::array<double, kWorkKinds> work(const std::string& name) const {
    std::array<double, kWorkKinds> costs;
    double* next = costs.data();
    for (const char* kind :
         {"simple", "multiply", "divide", "exponential", "integer_divide", "routine", "convert",
          "reduce", "permute", "load", "store", "gather", "branch", "barrier"})
      *next++ = at(name + "." + kind);
    return costs;
  }
};

} // namespace tilenpu
