#include "python/node.h"

#include "node/port.h"
#include "python/faults.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

namespace nb = nanobind;

namespace tilenpu {
namespace {

using namespace node;

/// What `action` returns, or the Fault that it throws.
template <typename Action>
nb::object orFault(Action&& action) {
  try {
    bool result;
    {
      nb::gil_scoped_release noGil;
      result = action();
    }
    return nb::cast(result);
  } catch (const Fault& fault) {
    return toPython(fault);
  }
}

} // namespace

void bindNode(nb::module_& module) {
  module.attr("MAX_RANKS") = kMaxRanks;
  module.attr("MAX_STREAMS") = kMaxStreams;
  module.attr("HEAP_BYTES") = kHeapBytes;
  module.attr("HEAPS_OFFSET") = kHeapsOffset;
  nb::enum_<Actor::State>(module, "ActorState")
      .value("WORKING", Actor::State::Working)
      .value("IDLE", Actor::State::Idle)
      .value("LEFT", Actor::State::Left);
  nb::enum_<Port::Failure>(module, "Failure")
      .value("RAISED", Port::Failure::Raised)
      .value("INTERRUPTED", Port::Failure::Interrupted);
  nb::class_<Port>(module, "Port")
      .def(nb::init<uintptr_t, int, int, int, int>())
      .def_rw("source", &Port::source)
      .def_rw("now", &Port::now)
      .def_prop_ro("version", &Port::version)
      .def("name", [](const Port& port) { return port.nameOf(port.actor); })
      .def("advance", &Port::advance)
      .def("set_state", &Port::setState)
      .def("has_left", &Port::hasLeft)
      .def("fail", nb::overload_cast<Port::Failure>(&Port::fail))
      .def("nap",
           [](const Port& port, uint64_t seen) { return orFault([&] { return port.nap(seen); }); })
      .def("stall",
           [](Port& port, uint64_t seen, int64_t source, std::string_view waiting) {
             return orFault([&] { return port.stall(seen, {source, 0}, waiting), true; });
           })
      .def("post", &Port::post)
      .def("take",
           [](Port& port, int from) {
             std::optional<std::string> message = port.take(from);
             return message ? nb::cast(*message) : nb::none();
           })
      .def("publish", &Port::publish)
      .def("published", &Port::published)
      .def("knowledge",
           [](const Port& port) {
             return nb::bytes(port.known.data(), port.known.size() * sizeof(uint32_t));
           })
      .def("learn", [](Port& port, nb::bytes ticks) {
        join(port.known, static_cast<const uint32_t*>(ticks.data()),
             ticks.size() / sizeof(uint32_t));
      });
}

} // namespace tilenpu
