// A SIMT function. One call of it is one block of threads.
#pragma once

#include "machine/function.h"
#include "simt/program.h"

namespace tilenpu::simt {

class SimtFunction final : public Function {
public:
  explicit SimtFunction(Program described);
  /// `function` names an Arithmetic, or is empty.
  void addStep(Opcode opcode, const std::string& function, int output,
               const std::vector<int>& inputs, int64_t option, const Site* site);

  void run(const Call& call) const override;
  bool seesOtherCores() const override;

private:
  Program program;
};

} // namespace tilenpu::simt
