#include "isa/auto_sync.h"

#include "isa/isa.h"
#include "machine/core.h"
#include "machine/launch.h"

#include <algorithm>

namespace tilenpu::isa {
namespace {

constexpr Pipe kOtherPipes[] = {Pipe::V, Pipe::MTE2, Pipe::MTE3};
constexpr int64_t kBeyondUB = int64_t{1} << 24;

void order(Pipe from, Pipe to) {
  constexpr int64_t kReservedEvent = kEventIds - 1;
  setFlag(from, to, kReservedEvent);
  waitFlag(from, to, kReservedEvent);
}

bool isInMemory(const Operand& operand) {
  return operand.space == Space::UB || operand.space == Space::GM;
}

int index(Pipe pipe) { return static_cast<int>(pipe); }

} // namespace

AutoSync::Use AutoSync::Use::of(const Operand& operand) {
  bool hasRegion = operand.space == Space::GM && operand.region != kAnyRegion;
  Range span = operand.span();
  return {hasRegion ? Core::current().launch->memory.regions[operand.region].onHost(span) : span,
          tilenpu::writes(operand.role)};
}

void AutoSync::Uses::add(Use use) {
  isSignalled = false;
  auto gapTo = [&](const Use& known) {
    int64_t gap = std::max(known.bytes.begin - use.bytes.end, use.bytes.begin - known.bytes.end);
    return std::pair(known.writes != use.writes, gap);
  };
  Use* nearest = std::ranges::min_element(uses, uses + count, {}, gapTo);
  bool isKnown = count > 0 && nearest->writes == use.writes && contains(nearest->bytes, use.bytes);
  if (!isKnown && count < std::ssize(uses))
    uses[count++] = use;
  else
    *nearest = {{std::min(nearest->bytes.begin, use.bytes.begin),
                 std::max(nearest->bytes.end, use.bytes.end)},
                nearest->writes || use.writes};
}

bool AutoSync::Uses::conflicts(Use use, int earlier) const {
  return std::any_of(uses, uses + earlier, [&](const Use& known) {
    return (known.writes || use.writes) && !(known.bytes & use.bytes).empty();
  });
}

void AutoSync::beforeAccess(const Operand& element) {
  if (element.space == Space::Registers && ofPipe[index(Pipe::V)].count > 0)
    order(Pipe::V, Pipe::S);
  if (!isInMemory(element))
    return;
  Use use = Use::of(element);
  for (Pipe pipe : kOtherPipes) {
    if (ofPipe[index(pipe)].conflicts(use))
      order(pipe, Pipe::S);
    if (use.writes && element.space == Space::UB)
      stores[index(pipe)].add(use);
  }
}

void AutoSync::beforeRecord(const Instruction& record, bool isExact) {
  Pipe pipe = record.pipe();
  auto forEachUse = [&](auto visit) {
    if (!isExact)
      visit(Use{{0, kBeyondUB}, true});
    for (const Operand& operand : record.operands()) {
      if (isInMemory(operand))
        visit(Use::of(operand));
    }
  };
  if (!record.continues)
    earlierVector = vector.count;
  forEachUse([&](Use use) {
    if (stores[index(pipe)].conflicts(use))
      order(Pipe::S, pipe);
    if (pipe == Pipe::V && vector.conflicts(use, earlierVector))
      barrier(Pipe::V);
  });
  forEachUse([&](Use use) {
    ofPipe[index(pipe)].add(use);
    if (pipe == Pipe::V)
      vector.add(use);
  });
}

void AutoSync::flagSet(Pipe from, Pipe to) {
  if (from == Pipe::S || to == Pipe::S)
    (to == Pipe::S ? ofPipe[index(from)] : stores[index(to)]).isSignalled = true;
}

void AutoSync::flagTaken(Pipe from, Pipe to) {
  Uses& uses = to == Pipe::S ? ofPipe[index(from)] : stores[index(to)];
  if ((from == Pipe::S || to == Pipe::S) && uses.isSignalled)
    uses.clear();
}

void AutoSync::barrierPassed(Pipe pipe) {
  if (pipe == Pipe::V || pipe == Pipe::ALL)
    vector.clear(), earlierVector = 0;
  if (pipe != Pipe::ALL)
    return;
  for (Pipe other : kOtherPipes)
    ofPipe[index(other)].clear(), stores[index(other)].clear();
}

} // namespace tilenpu::isa
