#include "machine/launch.h"

#include "machine/fault.h"

namespace tilenpu {

std::string Launch::programId(int64_t program) const {
  auto [x, y, z] = placeOf(program);
  return text("(", x, ", ", y, ", ", z, ")");
}

std::string Launch::coreName(int64_t block, int position) const {
  return text(kernel.cube && position == 0 ? "AIC " : "AIV ", coreNumber(block, position));
}

int64_t Launch::coreNumber(int64_t block, int position) const {
  int64_t slot = block % residentBlocks();
  return position == 0 ? slot : slot * (chip.vectorCores / chip.cubeCores) + position - 1;
}

} // namespace tilenpu
