#include "python/simt.h"

#include "machine/kernel.h"
#include "simt/simt_function.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;

namespace tilenpu {

using namespace simt;

void bindSimt(nb::module_& module) {
  auto construct = [](SimtFunction* function, std::string name, int threads, int64_t sharedBytes,
                      int64_t stackBytes, std::vector<bool> isWide, std::vector<int64_t> constants,
                      std::vector<int> scalars,
                      const std::vector<std::tuple<int, int, Type, bool>>& described,
                      bool writesUnknownMemory) {
    std::vector<SharedBuffer> buffers;
    for (auto [firstWord, rank, type, isWritten] : described)
      buffers.push_back({firstWord, rank, type, isWritten});
    new (function) SimtFunction({name, threads, sharedBytes, stackBytes, isWide, constants, scalars,
                                 buffers, writesUnknownMemory});
  };
  auto addStep = [](SimtFunction& function, const Kernel& kernel, int opcode,
                    const std::string& arithmetic, int output, const std::vector<int>& inputs,
                    int64_t option, int site) {
    function.addStep(static_cast<Opcode>(opcode), arithmetic, output, inputs, option,
                     site < 0 ? nullptr : &kernel.sites.at(site));
  };
  nb::class_<SimtFunction, Function>(module, "SimtFunction")
      .def("__init__", construct)
      .def("add_step", addStep);
}

} // namespace tilenpu
