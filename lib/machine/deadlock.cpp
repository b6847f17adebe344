#include "machine/deadlock.h"

#include "machine/core.h"

#include <algorithm>

namespace tilenpu {
namespace {

/// The cores that wait for the same thing on the same line.
struct Group {
  Note wait;
  std::vector<const Core*> cores;

  std::string message() const {
    constexpr size_t kListed = 4;
    std::string names;
    for (size_t i = 0; i < std::min(cores.size(), kListed); ++i)
      names += text(i ? ", " : "", cores[i]->name());
    if (cores.size() > kListed)
      names += text(" and ", int64_t(cores.size() - kListed), " more");
    return text(wait.message, " (", names, ")");
  }
};

std::vector<Group> groupWaits(const std::vector<const Block*>& live) {
  std::vector<Group> groups;
  for (const Block* block : live) {
    for (const Core* core : block->cores) {
      for (const Note& wait : core->describeWaits()) {
        auto group = std::ranges::find_if(groups, [&](const Group& known) {
          return known.wait.site == wait.site && known.wait.message == wait.message;
        });
        (group == groups.end() ? groups.emplace_back(Group{wait, {}}) : *group)
            .cores.push_back(core);
      }
    }
  }
  return groups;
}

} // namespace

std::vector<Note> Core::describeWaits() const {
  std::vector<Note> notes;
  auto describe = [&](const Instruction& wait) {
    std::string what;
    if (wait.control() == Control::WaitFlag && Flag::of(wait).internal)
      what = "its operands from MTE1";
    else if (wait.control() == Control::WaitFlag)
      what = "flag " + Flag::of(wait).name();
    else if (wait.control() == Control::WaitCrossCore)
      what = text("cross-core flag ", wait.parameters[0]);
    else if (wait.control() == Control::Lock)
      what = "its turn at the lock";
    else
      what = "all pipes to finish";
    Pipe pipe = wait.pipe() == Pipe::ALL ? Pipe::S : wait.pipe();
    notes.push_back({wait.site, text("pipe ", nameOf(pipe), " waits for ", what)});
  };
  // The earliest wait is the likeliest cause, so it comes first.
  for (const auto& queue : held) {
    if (!queue.empty())
      describe(queue.front());
  }
  if (awaited)
    describe(*awaited);
  std::ranges::stable_sort(notes, {}, [](const Note& note) { return note.site->index; });
  if (awaitedRanks.site)
    notes.push_back({awaitedRanks.site, awaitedRanks.describe()});
  else if (state == State::Stuck)
    notes.push_back({spin.loop, "pipe S spins on global memory that no running core changes"});
  return notes;
}

void Core::throwDeadlock() const {
  std::vector<Note> waits = describeWaits();
  throw Fault{FaultKind::Deadlock, waits[0].message + ", which nothing can set",
              std::vector(waits.begin() + 1, waits.end()), waits[0].site};
}

bool waitsForHost(const Launch& launch, const std::vector<const Block*>& live) {
  return launch.programs() == 1 && !live.empty() &&
         std::ranges::any_of(live[0]->cores,
                             [](const Core* core) { return core->state == Core::State::Stuck; });
}

Fault describeDeadlock(const Launch& launch, const std::vector<const Block*>& live,
                       int64_t started) {
  std::vector<Group> groups = groupWaits(live);
  // The other cores of a block wait for the one that waits for another rank.
  std::ranges::stable_partition(groups, [](const Group& group) {
    return group.wait.site == group.cores[0]->awaitedRanks.site;
  });
  const Core& first = *groups[0].cores[0];
  Fault fault{FaultKind::Deadlock, groups[0].message(), {},
              groups[0].wait.site, first.name(),        first.block->index};
  for (const Group& group : std::span(groups).subspan(1))
    fault.notes.push_back({group.wait.site, group.message()});
  if (int64_t finished = started - std::ssize(live))
    fault.notes.push_back(
        {nullptr, text(finished, " of ", launch.blocks, " blocks have finished")});
  if (started < launch.blocks || launch.blocks < launch.programs())
    fault.notes.push_back(
        {nullptr, text("the grid has ", launch.programs(), " programs, but only ",
                       std::min(launch.blocks, launch.residentBlocks()),
                       " run at once: a program cannot wait for one that has yet to start")});
  return fault;
}

} // namespace tilenpu
