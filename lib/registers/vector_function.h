// A vector function, as a list of steps over whole registers. Interpreting them costs little beside
// the work on 256 bytes, and nothing has to be compiled before the first launch.
#pragma once

#include "registers/step.h"

namespace tilenpu::registers {

class VectorFunction final : public Function {
public:
  /// Appends a step, and returns its index.
  int addStep(const std::string& kind, Type type, const std::vector<int32_t>& slots,
              const std::vector<int64_t>& numbers, int instructions, int site);
  /// Makes a branch lead to the step that is added next.
  void land(int branch) { steps.at(branch).numbers[0] = std::ssize(steps); }
  /// For the profiler: a memref whose words start at argument word `first`.
  void addBuffer(int first, int rank, Type type, Role role) {
    buffers.push_back({first, rank, type, role});
  }
  /// A frame of `size` bytes starts with `constants`, which end at slot 0. Argument word i goes to
  /// slot `argumentSlots[i]`, or to its shadow if `argumentShadows[i]`; a negative slot drops it.
  void finish(int64_t size, std::vector<std::byte> constants, std::vector<int32_t> argumentSlots,
              std::vector<bool> argumentShadows);

  void run(const Call& call) const override;

private:
  struct Parameter {
    int first;
    int rank;
    Type type;
    Role role;
  };

  void tallyBuffers(const Call& call) const;
  Frame enter(const Call& call) const;
  void runObserved(Frame& frame) const;

  std::vector<Step> steps;
  std::vector<const Step*> accesses;
  std::vector<Parameter> buffers;
  int64_t frameSize = 0;
  std::vector<std::byte> constants;
  std::vector<int32_t> argumentSlots;
  std::vector<bool> argumentShadows;
};

} // namespace tilenpu::registers
