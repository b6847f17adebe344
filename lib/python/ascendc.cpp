#include "python/ascendc.h"

#include "ascendc/host.h"
#include "python/faults.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;

namespace tilenpu {
namespace {

using ascendc::Code;
using Request = ascendc::Interface::Request;

/// Returns its status, or the fault that ended it.
nb::object runMain(Code& code, uintptr_t main, std::vector<std::string> arguments,
                   nb::callable serve) {
  auto answer = [&](Request kind, const char* name, int64_t first, int64_t second,
                    std::span<const char> data, int site) {
    nb::gil_scoped_acquire gil;
    return nb::cast<int64_t>(
        serve(kind, name, first, second, nb::bytes(data.data(), data.size()), site));
  };
  int status;
  try {
    nb::gil_scoped_release noGil;
    status = ascendc::Host::run(code, main, std::move(arguments), answer, raiseIfInterrupted);
  } catch (const Fault& fault) {
    return toPython(fault);
  }
  return nb::int_(status);
}

} // namespace

void bindAscendC(nb::module_& module) {
  nb::enum_<Request>(module, "Request")
      .value("ALLOCATE", Request::Allocate)
      .value("RELEASE", Request::Release)
      .value("READ", Request::Read)
      .value("WRITE", Request::Write)
      .value("FILL", Request::Fill)
      .value("LAUNCH", Request::Launch)
      .value("PICOSECONDS", Request::Picoseconds)
      .value("FIGURE", Request::Figure);
  nb::class_<Code>(module, "Code")
      .def(nb::new_(
          [](const std::vector<std::string>& paths) { return std::make_shared<Code>(paths); }))
      .def("address_of", &Code::addressOf)
      .def("callers_of", &Code::callersOf)
      .def("all_callers", &Code::allCallers)
      .def("kernel", &Code::kernel)
      .def("run_main", runMain);
}

} // namespace tilenpu
