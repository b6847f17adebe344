#include "simt/simt_function.h"

#include "machine/core.h"
#include "machine/launch.h"
#include "simt/races.h"
#include "simt/warp_scheduler.h"
#include "timing/hooks.h"

#include <list>
#include <stdexcept>

namespace tilenpu::simt {
namespace {

/// The memory of a context. The cores of a host thread share it, so that it stays in the cache.
struct Room {
  const Core* tenant = nullptr;
  std::vector<CacheLine> registers;
  std::vector<std::byte> stacks;
  std::vector<Group> groups;
  std::vector<int64_t> words;
  std::vector<Footprint> footprints;
  std::vector<Window> windows;
  ThreadRaces races;
};

/// A core that was abandoned in the middle of a call finds its room again.
Room& rentRoom(const Core& core) {
  thread_local std::list<Room> rooms;
  auto room = std::ranges::find_if(
      rooms, [&](const Room& room) { return !room.tenant || room.tenant == &core; });
  Room& rented = room == rooms.end() ? rooms.emplace_back() : *room;
  rented.tenant = &core;
  return rented;
}

const Arithmetic& findArithmetic(const std::string& name) {
  for (std::span<const Arithmetic> table : {integerFunctions(), floatFunctions()}) {
    if (auto found = std::ranges::find(table, name, &Arithmetic::name); found != table.end())
      return *found;
  }
  throw std::invalid_argument(name);
}

Operand operandOf(const SharedBuffer& buffer, const int64_t* words) {
  Operand operand;
  operand.type = buffer.type;
  operand.role = buffer.isWritten ? Role::Update : Role::Read;
  operand.space = Space::UB;
  operand.region = 0;
  operand.address = words[1];
  operand.offset = words[2];
  operand.rank = buffer.rank;
  for (int axis = 0; axis < buffer.rank; ++axis)
    operand.axes[axis] = {words[3 + 2 * axis], words[4 + 2 * axis]};
  return operand;
}

/// Gives each buffer its extent for a region.
void passBuffers(const Context& context, std::vector<int64_t>& words) {
  for (const SharedBuffer& buffer : context.program.buffers) {
    Operand operand = operandOf(buffer, &words[buffer.firstWord]);
    Range extent = operand.count() > 0 ? operand.span() & Range{0, INT32_MAX} : Range{0, 0};
    words[buffer.firstWord] = extent.empty() ? 0 : extent.begin << 32 | extent.end;
    if (context.tally && !extent.empty())
      context.tally->buffers.push_back(operand);
    auto start = reinterpret_cast<int64_t>(context.core.buffers[int(Space::UB)].data());
    if (context.races && buffer.isWritten)
      context.races->mayWrite({start + extent.begin, start + extent.end});
  }
}

void startChecking(const Context& context) {
  const Program& program = context.program;
  context.races->start(program);
  bool writesAnywhere = program.writesUnknownMemory;
  for (size_t access = 0; access < program.accesses.size(); ++access) {
    context.footprints[access].clear();
    const OperandSite& operand = program.accesses[access]->operands[0];
    if (operand.space != Space::GM || !writes(operand.role))
      continue;
    const Region* region =
        operand.words[0] < 0 ? nullptr : &context.core.launch->memory.regions[operand.words[0]];
    if (region && region->kind != Region::Kind::Address)
      context.races->mayWrite(region->onHost(region->storage));
    else
      writesAnywhere = true;
  }
  if (writesAnywhere)
    context.races->mayWrite({0, INT64_MAX});
}

} // namespace

SimtFunction::SimtFunction(Program described) : program(std::move(described)) {
  for (bool isWide : program.isWide)
    program.registerBytes += program.bytesOfRegister(isWide);
}

void SimtFunction::addStep(Opcode opcode, const std::string& function, int output,
                           const std::vector<int>& inputs, int64_t option, const Site* site) {
  Step step{opcode,  output, int(inputs.size()),          {}, option,
            nullptr, site,   int(program.accesses.size())};
  for (size_t i = 0; i < inputs.size(); ++i)
    step.inputs.at(i) = inputs[i];
  if (!function.empty())
    step.function = &findArithmetic(function);
  if (site && !site->operands.empty() && site->operands[0].space != kStack)
    program.accesses.push_back(site);
  program.steps.push_back(step);
}

bool SimtFunction::seesOtherCores() const {
  return std::ranges::any_of(program.accesses, [](const Site* site) {
    const OperandSite& operand = site->operands[0];
    return operand.space == Space::GM && isAtomic(operand.role);
  });
}

void SimtFunction::run(const Call& call) const {
  Core& core = call.core;
  Room& room = rentRoom(core);
  size_t lines = program.registerBytes / sizeof(CacheLine) + 1;
  room.registers.resize(std::max(lines, room.registers.size()));
  room.footprints.resize(std::max(program.accesses.size(), room.footprints.size()));
  room.windows.assign(program.accesses.size() + 1, {});
  int64_t stackBytes = program.stackBytes * program.threads;
  room.stacks.assign(2 * stackBytes, std::byte{kPoison});
  int64_t index = call.instruction.program;
  Context context{call,
                  core,
                  program,
                  index == kNoProgram ? core.block->index : index,
                  core.timing ? &core.timing->tally : nullptr,
                  core.observer ? &room.races : nullptr,
                  room.stacks.data(),
                  room.stacks.data() + stackBytes,
                  room.footprints.data(),
                  room.windows.data()};
  if (context.tally)
    context.tally->warps = program.warps();
  if (context.races)
    startChecking(context);
  room.words.assign(call.arguments.begin(), call.arguments.end());
  passBuffers(context, room.words);
  room.groups.resize(1);
  room.groups[0].start(context, room.words, room.registers.data()->bytes);
  runToEnd(room.groups);
  for (size_t access = 0; context.races && access < program.accesses.size(); ++access) {
    const Site& site = *program.accesses[access];
    room.footprints[access].report(call, site, site.operands[0].role);
  }
  room.tenant = nullptr;
}

} // namespace tilenpu::simt
