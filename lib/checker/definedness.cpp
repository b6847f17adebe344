#include "checker/definedness.h"

#include "data/dense.h"
#include "ops/library.h"

#include <algorithm>

namespace tilenpu {

GlobalShadow::GlobalShadow(const GlobalMemory& memory) {
  for (const Region& region : memory.regions)
    shadows.emplace_back(region.isWorkspace() ? region.storage.end : 0, std::byte{kPoison});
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

bool Definedness::redirect(Operand& shadow) {
  shadow.type = bitsOf(shadow.type);
  if (shadow.space == Space::Immediate) {
    shadow.base = reinterpret_cast<std::byte*>(&shadow.undefined);
    return true;
  }
  std::byte* start;
  if (shadow.space == Space::GM) {
    start = global->of(shadow.region);
  } else {
    Buffer& buffer = peers[core->ownerOf(shadow).position]->shadows[static_cast<int>(shadow.space)];
    start = buffer.data();
    if (writes(shadow.role))
      buffer.markWritten(shadow.span());
  }
  shadow.base = start ? start + shadow.address : nullptr;
  return start;
}

bool Definedness::isUndefined(const Operand& operand) {
  if (operand.space == Space::Immediate)
    return operand.undefined;
  Operand shadow = operand;
  return redirect(shadow) && anyBitSet(shadow);
}

void Definedness::mark(const Operand& operand, bool undefined) {
  Operand shadow = operand;
  if (operand.count() > 0 && redirect(shadow))
    fill(operand.type == Type::I1 ? shadow : shadow.footprint(), undefined ? ~uint64_t{0} : 0);
}

void Definedness::propagate(const Instruction& instruction) {
  bool anyUndefined = std::ranges::any_of(instruction.inputs(),
                                          [&](const Operand& input) { return isUndefined(input); });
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

void Definedness::propagateLanes(const Instruction& instruction) {
  Instruction shadow = instruction;
  std::vector<int> arguments;
  for (int i = 0; i < instruction.site->inputs + instruction.site->outputs; ++i) {
    Operand& operand = shadow.slots[i];
    if (redirect(operand))
      continue;
    // An argument stands in with a shadow of zeros, which must stay so.
    void* zeros = scratchBytes(operand.count() * width(operand.type));
    static_cast<View&>(operand) = View::dense(zeros, operand.type, operand);
    fill(operand, 0);
    arguments.push_back(i);
  }
  if (auto propagate = instruction.site->operation->propagate) {
    propagate(*core, instruction, shadow);
  } else {
    for (const Operand& output : shadow.outputs())
      fill(output, ~uint64_t{0});
  }
  for (int i : arguments)
    requireDefined(*instruction.site, instruction.slots[i], shadow.slots[i]);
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
  report(text("'", site.name, "' writes ", count, " uninitialised element", count > 1 ? "s" : "",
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
  if (!redirect(shadow)) {
    if (element.undefined)
      requireDefined(site, element, View::of(&element.undefined, Type::I64, {}));
    return false;
  }
  bool wasUndefined = reads(element.role) && anyBitSet(shadow);
  if (wasUndefined)
    noteOrigin(site);
  if (writes(element.role))
    fill(shadow, element.undefined || wasUndefined ? ~uint64_t{0} : 0);
  return wasUndefined;
}

void Definedness::reportUse(const Site& site) const {
  report(text(site.text, " of '", site.name, "' depends on uninitialised data"));
}

void Definedness::report(std::string message) const {
  Fault fault{FaultKind::Uninitialized, std::move(message)};
  if (origin)
    fault.notes.push_back(
        {origin, text("'", origin->name, "' was the first to read uninitialised data")});
  throw fault;
}

} // namespace tilenpu
