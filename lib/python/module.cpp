// tilenpu._native: what the Python side of the simulator calls.
#include "checker/checker.h"
#include "machine/entry_points.h"
#include "machine/fault.h"
#include "machine/headroom.h"
#include "machine/scheduler.h"
#include "node/primitives.h"
#include "ops/cube.h"
#include "python/ascendc.h"
#include "python/faults.h"
#include "python/node.h"
#include "python/simt.h"
#include "python/timing.h"
#include "registers/vector_function.h"
#include "timing/recording.h"
#include "vendor/intrinsics.h"
#include "vendor/library_call.h"

#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;
using namespace tilenpu;

namespace {

using OperandTuple = std::tuple<Role, Type, Space, std::vector<int64_t>>;
using RegionTuple = std::tuple<std::string, uintptr_t, int64_t, int64_t, Region::Kind>;
using PerSpace = std::array<int64_t, kOnChipSpaces>;

int addSite(Kernel& kernel, std::string name, const std::string& operation, Pipe pipe,
            const std::vector<OperandTuple>& operands, std::vector<int64_t> parameters,
            std::string text) {
  std::vector<OperandSite> sites;
  for (const auto& [role, type, space, words] : operands)
    sites.push_back({role, type, space, words});
  return kernel.addSite(std::move(name), operation, pipe, std::move(sites), std::move(parameters),
                        std::move(text));
}

void setCode(Kernel& kernel, uintptr_t cube, uintptr_t vector, int subBlocks, bool folded) {
  kernel.cube = reinterpret_cast<Entry>(cube);
  kernel.vector = reinterpret_cast<Entry>(vector);
  kernel.subBlocks = subBlocks;
  kernel.folded = folded;
}

void setLibraryCall(Kernel& kernel, int index, uintptr_t function,
                    const std::vector<std::tuple<int, Type, Space>>& described) {
  std::vector<vendor::LibraryCall::Argument> arguments;
  for (auto [rank, type, space] : described)
    arguments.push_back({rank, type, space});
  Site& site = kernel.sites.at(index);
  site.libraryCall = std::make_shared<vendor::LibraryCall>(
      site, reinterpret_cast<vendor::LibraryFunction>(function), std::move(arguments));
}

uintptr_t intrinsicAddress(const std::string& family, Type type, Type result, int mode) {
  return reinterpret_cast<uintptr_t>(
      vendor::findIntrinsic(family, type, result, static_cast<Rounding>(mode)));
}

/// Appends what the kernel prints to `printed`, however it ends. A checked launch with a list of
/// `faults` adds to it those that it can go on from. Returns the fault that ended it, if one did,
/// else its estimate if it has `costs` and `l2`, else None.
nb::object launchKernel(const Kernel& kernel, const Chip& chip, std::array<int64_t, 3> grid,
                        int64_t blocks, std::vector<int64_t> arguments,
                        const std::vector<RegionTuple>& regions,
                        const std::map<int64_t, uintptr_t>& unwritten, bool check, int threads,
                        nb::list printed, std::optional<nb::list> faults, node::Port* port,
                        const Costs* costs, L2Cache* l2,
                        std::map<int64_t, L2Cache::Array*> residents) {
  prepareToThrow();
  Launch launch{kernel, chip, grid, blocks, std::move(arguments), {}};
  for (const auto& [name, pointer, begin, end, kind] : regions)
    launch.memory.regions.push_back({name, pointer, {begin, end}, kind});
  for (auto [region, shadow] : unwritten)
    launch.memory.regions.at(region).unwritten = reinterpret_cast<std::byte*>(shadow);
  if (kernel.communicates && !port)
    throw std::invalid_argument("the kernel needs a node");
  if ((launch.port = port) && node::addPeerRegions(launch))
    launch.atomics.port = port;
  else if (!kernel.communicates)
    launch.port = nullptr;
  const std::function<void()> poll = raiseIfInterrupted;
  std::exception_ptr failure;
  Estimate estimate;
  bool keepsGoing = faults.has_value();
  try {
    nb::gil_scoped_release noGil;
    auto runOn = [&](int threads) {
      auto recording =
          costs ? std::make_unique<Recording>(launch, *costs, Residence{*l2, residents}, poll)
                : nullptr;
      run(launch, recording.get(), threads, poll);
      if (recording)
        estimate = recording->finish();
    };
    check ? runChecked(launch, threads, keepsGoing, runOn) : runOn(threads);
  } catch (...) {
    failure = std::current_exception();
  }
  if (port)
    port->advance();
  for (const auto& [program, lines] : launch.printed)
    printed.append(lines);
  for (const Fault& fault : launch.faults)
    faults->append(toPython(fault));
  try {
    if (failure)
      std::rethrow_exception(failure);
  } catch (const Fault& fault) {
    return toPython(fault);
  }
  return costs ? nb::cast(std::move(estimate)) : nb::none();
}

template <typename Enum>
void bindEnum(nb::module_& module, const char* name, std::initializer_list<const char*> members) {
  nb::enum_<Enum> bound(module, name, nb::is_arithmetic());
  int value = 0;
  for (const char* member : members)
    bound.value(member, static_cast<Enum>(value++));
}

} // namespace

NB_MODULE(_native, module) {
  // Kernels that are cached until the interpreter exits are no leak.
  nb::set_leak_warnings(false);
  bindEnum<Type>(
      module, "Type",
      {"I1", "I8", "I16", "I32", "I64", "U8", "U16", "U32", "U64", "F16", "BF16", "F32", "F64"});
  bindEnum<Space>(module, "Space",
                  {"UB", "L1", "L0C", "L0A", "L0B", "BIAS_TABLE", "REGISTERS", "GM", "IMMEDIATE"});
  bindEnum<Pipe>(module, "Pipe", {"S", "V", "M", "MTE1", "MTE2", "MTE3", "FIX", "ALL"});
  bindEnum<Role>(module, "Role", {"READ", "WRITE", "UPDATE", "SCRATCH", "ATOMIC", "POLL"});
  bindEnum<Region::Kind>(module, "RegionKind", {"ARRAY", "READ_ONLY", "WORKSPACE", "ADDRESS"});
  module.attr("DYNAMIC") = kDynamic;
  module.attr("ANY_REGION") = kAnyRegion;
  module.attr("NO_PROGRAM") = kNoProgram;
  module.def("entry_points", entryPoints);
  module.def("has_headroom", hasHeadroom);
  module.def("use_sgemm", useSgemm);
  module.attr("REGION_SHIFT") = vendor::kRegionShift;
  module.def("intrinsic_address", intrinsicAddress);

  using namespace nb::literals;
  nb::class_<Chip>(module, "Chip")
      .def(nb::init<int64_t, int64_t, PerSpace, PerSpace, int64_t, int64_t, int64_t, bool, bool>(),
           "cube_cores"_a, "vector_cores"_a, "sizes"_a, "alignments"_a, "event_ids"_a,
           "cross_core_ids"_a, "cross_core_limit"_a, "vector_pipe_is_ordered"_a,
           "has_library_limits"_a);
  nb::class_<Function>(module, "Function");
  nb::class_<registers::VectorFunction, Function>(module, "VectorFunction")
      .def(nb::init<>())
      .def("add_step", &registers::VectorFunction::addStep)
      .def("add_buffer", &registers::VectorFunction::addBuffer)
      .def("land", &registers::VectorFunction::land)
      .def("finish", [](registers::VectorFunction& function, int64_t size, nb::bytes constants,
                        std::vector<int32_t> slots, std::vector<bool> areShadows) {
        auto* first = static_cast<const std::byte*>(constants.data());
        function.finish(size, {first, first + constants.size()}, slots, areShadows);
      });
  nb::class_<Kernel>(module, "Kernel")
      .def(nb::init<>())
      .def("add_site", addSite)
      .def("add_call", &Kernel::addCall)
      .def("site_name", [](const Kernel& kernel, int index) { return kernel.sites.at(index).name; })
      .def("set_buffer_sizes",
           [](Kernel& kernel, int index, std::vector<int64_t> sizes) {
             kernel.sites.at(index).bufferSizes = std::move(sizes);
           })
      .def("set_library_call", setLibraryCall)
      .def("set_code", setCode)
      .def_rw("communicates", &Kernel::communicates)
      .def("launch", launchKernel, "chip"_a, "grid"_a, "blocks"_a, "arguments"_a, "regions"_a,
           "unwritten"_a, "check"_a, "threads"_a, "printed"_a, "faults"_a.none(), "port"_a.none(),
           "costs"_a = nb::none(), "l2"_a = nb::none(), "residents"_a = nb::dict());
  bindAscendC(module);
  bindNode(module);
  bindSimt(module);
  bindTiming(module);
}
