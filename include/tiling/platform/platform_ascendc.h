// What the host can ask of the chip.
#pragma once

#include "tilenpu/hooks.h"

namespace platform_ascendc {

enum class CoreMemType { L0_A, L0_B, L0_C, L1, UB };

class PlatformAscendC {
public:
  uint32_t GetCoreNumAic() const { return figure("cube_cores"); }
  uint32_t GetCoreNumAiv() const { return figure("vector_cores"); }
  uint32_t GetCoreNum() const { return GetCoreNumAiv(); }
  uint32_t GetLibApiWorkSpaceSize() const { return 16 << 20; }

  void GetCoreMemSize(CoreMemType memory, uint64_t& size) const {
    constexpr const char* names[] = {"l0a_size", "l0b_size", "l0c_size", "l1_size", "ub_size"};
    size = figure(names[static_cast<int>(memory)]);
  }

  /// The blocks that give each of `slices` a vector core.
  uint32_t CalcTschBlockDim(uint32_t slices, uint32_t cubes, uint32_t vectors) const {
    uint32_t each = cubes > 0 && vectors >= cubes ? vectors / cubes : 1;
    return (slices + each - 1) / each;
  }

private:
  static int64_t figure(const char* name) {
    using namespace tilenpu::ascendc;
    return chip->request(Interface::Request::Figure, name, 0, 0, nullptr, 0);
  }
};

struct PlatformAscendCManager {
  /// It is always the simulated chip.
  static PlatformAscendC* GetInstance(const char* = nullptr) {
    static PlatformAscendC platform;
    return &platform;
  }
};

} // namespace platform_ascendc
