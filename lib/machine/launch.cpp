#include "machine/launch.h"

#include "machine/fault.h"

namespace tilenpu {

std::string Launch::programId(int64_t program) const {
  return text("(", program / (grid[1] * grid[2]), ", ", program / grid[2] % grid[1], ", ",
              program % grid[2], ")");
}

std::string Launch::coreName(int64_t block, int position) const {
  int64_t slot = block % residentBlocks();
  if (!kernel.cube)
    return text("AIV ", slot);
  if (position == 0)
    return text("AIC ", slot);
  return text("AIV ", slot * (chip.vectorCores / chip.cubeCores) + position - 1);
}

} // namespace tilenpu
