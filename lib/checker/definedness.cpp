#include "checker/definedness.h"

#include "data/copy.h"
#include "data/dense.h"
#include "ops/library.h"

#include <algorithm>
#include <cstring>

namespace tilenpu {

GlobalShadow::GlobalShadow(const GlobalMemory& memory, bool isTrial) {
  for (const Region& region : memory.regions) {
    std::byte* shadow = region.unwritten;
    int64_t size = region.storage.size(), address = reinterpret_cast<int64_t>(shadow);
    if (region.isWorkspace())
      shadow = workspaces.emplace_back(size, std::byte{kPoison}).data();
    else if (shadow && isTrial)
      before.save({address, address + size});
    starts.push_back(shadow ? shadow - region.storage.begin : nullptr);
  }
}

void Definedness::reset(Core& newCore, GlobalShadow& newGlobal,
                        std::span<Definedness* const> newPeers) {
  peers.assign(newPeers.begin(), newPeers.end());
  core = &newCore;
  global = &newGlobal;
  origin = nullptr;
  for (int space = 0; space < kOnChipSpaces; ++space)
    shadows[space].reset(core->buffers[space].size());
}

std::byte* Definedness::shadowOf(const Operand& operand) {
  if (operand.space == Space::GM) {
    std::byte* start = global->of(operand.region);
    Range storage = core->launch->memory.regions[operand.region].storage;
    if (start && core->launch->keepsGoing && !contains(storage, operand.span())) {
      // It has a stand-in, which counts as initialised.
      if (writes(operand.role))
        forEachRunInside(operand, storage,
                         [&](Range run) { std::memset(start + run.begin, 0, run.size()); });
      return nullptr;
    }
    return start ? start + operand.address : nullptr;
  }
  Definedness& owner = operand.region <= 0 ? *this : *peers[core->ownerOf(operand).position];
  Buffer& buffer = owner.shadowOf(operand.space);
  if (writes(operand.role))
    buffer.markWritten(operand.span());
  return buffer.data() + operand.address;
}

bool Definedness::redirect(Operand& shadow) {
  shadow.type = bitsOf(shadow.type);
  shadow.base = shadow.space == Space::Immediate ? reinterpret_cast<std::byte*>(&shadow.undefined)
                                                 : shadowOf(shadow);
  return shadow.base;
}

bool Definedness::isUndefined(const Operand& operand) {
  if (operand.space == Space::Immediate)
    return operand.undefined;
  std::byte* shadow = shadowOf(operand);
  if (!shadow)
    return false;
  bool any = false;
  forEachRun(operand, [&](Range run) { any = any || anyByteSet(shadow + run.begin, run.size()); });
  if (!any || operand.type != Type::I1)
    return any;
  View bits = operand;
  bits.base = shadow;
  return anyBitSet(bits);
}

void Definedness::mark(const Operand& operand, bool undefined) {
  std::byte* shadow = operand.count() > 0 ? shadowOf(operand) : nullptr;
  if (!shadow)
    return;
  if (operand.type == Type::I1) {
    View bits = operand;
    bits.base = shadow;
    return fill(bits, undefined ? ~uint64_t{0} : 0);
  }
  forEachRun(operand, [&](Range run) {
    std::memset(shadow + run.begin, undefined ? kPoison : 0, run.size());
  });
}

void Definedness::propagate(const Instruction& instruction) {
  auto addsToGarbage = [&](const Operand& output) {
    return reads(output.role) && isArgument(output) && isUndefined(output);
  };
  bool anyUndefined =
      std::ranges::any_of(instruction.inputs(),
                          [&](const Operand& input) { return isUndefined(input); }) ||
      std::ranges::any_of(instruction.outputs(), addsToGarbage);
  if (anyUndefined)
    noteOrigin(*instruction.site);
  bool byLane = anyUndefined || instruction.site->operation->alwaysPropagates;
  if (byLane)
    propagateLanes(instruction);
  for (const Operand& operand : instruction.operands()) {
    if (operand.role == Role::Scratch || (operand.role == Role::Write && !byLane))
      mark(operand, operand.role == Role::Scratch);
  }
}

void Definedness::spoilInputs(const Instruction& instruction) {
  for (Operand input : instruction.inputs()) {
    input.role = Role::Scratch;
    if (input.space == Space::UB && input.first() != instruction.out().first())
      mark(input, true);
  }
}

void Definedness::propagateLanes(const Instruction& instruction) {
  Instruction shadow = instruction;
  std::vector<int> arguments;
  for (int i = 0; i < instruction.site->inputs + instruction.site->outputs; ++i) {
    Operand& operand = shadow.slots[i];
    bool hasShadow = redirect(operand);
    if (hasShadow && !(writes(operand.role) && isArgument(operand)))
      continue;
    // What is written to an argument must be initialised, so its shadow is looked at apart.
    View apart =
        View::dense(scratchBytes(operand.count() * width(operand.type)), operand.type, operand);
    if (hasShadow && reads(operand.role))
      copy(apart, operand);
    else
      fill(apart, 0);
    static_cast<View&>(operand) = apart;
    if (writes(operand.role))
      arguments.push_back(i);
  }
  if (auto propagate = instruction.site->operation->propagate) {
    propagate(*core, instruction, shadow);
  } else {
    for (const Operand& output : shadow.outputs())
      fill(output, ~uint64_t{0});
  }
  for (int i : arguments) {
    mark(instruction.slots[i], false);
    requireDefined(*instruction.site, instruction.slots[i], shadow.slots[i]);
  }
}

void Definedness::requireDefined(const Site& site, const Operand& argument,
                                 const View& shadow) const {
  if (!anyBitSet(shadow))
    return;
  const int32_t* lane = undefinedLanes(shadow);
  int64_t count = 0, first = 0;
  forEachOffset(argument.axes, argument.rank, argument.offset, [&](int64_t offset) {
    if (*lane++ && count++ == 0)
      first = offset + argument.address / width(argument.type);
  });
  report(site,
         text("'", site.name, "' writes ", count, " uninitialised element", count > 1 ? "s" : "",
              " to ", core->launch->memory.regions[argument.region].name,
              count > 1 ? ", the first at offset " : " at offset ", first));
}

bool Definedness::access(const Site& site, const Operand& element) {
  Operand shadow;
  shadow.rank = 0;
  shadow.type = element.type;
  shadow.offset = element.offset;
  shadow.role = element.role;
  shadow.space = element.space;
  shadow.region = element.region;
  shadow.address = element.address;
  bool hasShadow = redirect(shadow);
  bool wasUndefined = hasShadow && reads(element.role) && anyBitSet(shadow);
  if (wasUndefined)
    noteOrigin(site);
  if (!writes(element.role))
    return wasUndefined;
  bool isUndefined = element.undefined || (wasUndefined && !site.has(AccessFact::Exchanges));
  uint64_t bits = isUndefined ? ~uint64_t{0} : 0;
  if (hasShadow)
    fill(shadow, isArgument(element) ? 0 : bits);
  if (isUndefined && isArgument(element))
    requireDefined(site, element, View::of(&bits, Type::I64, {}));
  return wasUndefined;
}

void Definedness::reportUse(const Site& site) const {
  report(site, text(site.text, " of '", site.name, "' depends on uninitialised data"));
}

void Definedness::report(const Site& site, std::string message) const {
  Fault fault{FaultKind::Uninitialized, std::move(message), {}, &site};
  if (origin)
    fault.notes.push_back(
        {origin, text("'", origin->name, "' was the first to read uninitialised data")});
  reportFault(std::move(fault));
}

} // namespace tilenpu
