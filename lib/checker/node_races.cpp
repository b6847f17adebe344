#include "checker/node_races.h"

#include "checker/race_report.h"

#include <algorithm>
#include <set>
#include <utility>

namespace tilenpu {
namespace {

using node::Record;
using node::Shadow;

int64_t endOf(const Record& record) {
  return record.begin + (record.count - 1) * record.stride + record.length;
}

/// The first run of bytes that both have.
Range commonBytes(const Record& a, const Record& b) {
  if (a.count > b.count)
    return commonBytes(b, a);
  if (a.begin >= endOf(b) || b.begin >= endOf(a))
    return {0, 0};
  for (int64_t i = 0, at = a.begin; i < a.count; ++i, at += a.stride) {
    // The first run of `b` that ends after this one begins.
    int64_t beyond = at - b.begin - b.length, j = beyond < 0 ? 0 : beyond / b.stride + 1;
    int64_t other = b.begin + j * b.stride;
    if (j < b.count && other < at + a.length)
      return Range{at, at + a.length} & Range{other, other + b.length};
  }
  return {0, 0};
}

/// An access stands for all earlier ones of its kind that are the same in this.
auto identityOf(const Record& record) {
  return std::tuple(record.begin, record.lane, record.length, record.stride, record.count);
}

struct Conflict {
  Record earlier;
  bool wasWrite;
  Range bytes;
};

/// One access on its way through the lists of its pages.
struct Visit {
  Shadow& shadow;
  const node::Knowledge& known;
  Shadow::Kind kind;
  std::optional<Conflict> conflict = {};

  void add(const Record& record) {
    for (int64_t page = record.begin >> Shadow::kPageBits;;) {
      for (auto other : {Shadow::Read, Shadow::Write, Shadow::Atomic}) {
        if (kind != other || kind == Shadow::Write)
          search(shadow.lists[page][other].head, other, record);
      }
      Shadow::List& list = shadow.lists[page][kind];
      int64_t number = ++shadow.count;
      entry(number) = {std::exchange(list.head, number), record};
      if (kind != Shadow::Write && --list.additionsLeft < 0)
        dropRepeats(list);
      int64_t next = (page + 1) << Shadow::kPageBits;
      if (next >= endOf(record))
        return;
      int64_t beyond = next - record.begin - record.length;
      int64_t run = beyond < 0 ? 0 : beyond / record.stride + 1;
      page = std::max(next, record.begin + run * record.stride) >> Shadow::kPageBits;
    }
  }

private:
  Shadow::Entry& entry(int64_t number) { return shadow.entries[number % Shadow::kEntries]; }

  bool isOrdered(const Record& earlier) const {
    return earlier.lane < std::ssize(known) && known[earlier.lane] >= earlier.tick;
  }

  int64_t lastForgotten() const {
    return std::max(shadow.forgotten, shadow.count - Shadow::kEntries);
  }

  /// For accesses that commute, and so never search their own list. It may double in between.
  void dropRepeats(Shadow::List& list) {
    std::set<decltype(identityOf({}))> seen;
    for (int64_t *link = &list.head, oldest = lastForgotten(); *link > oldest;) {
      if (seen.insert(identityOf(entry(*link).record)).second)
        link = &entry(*link).next;
      else
        *link = entry(*link).next;
    }
    list.additionsLeft = std::ssize(seen) + 16;
  }

  /// Also drops what `record` stands for from now on, which keeps the lists short.
  void search(int64_t& head, Shadow::Kind other, const Record& record) {
    for (int64_t *link = &head, oldest = lastForgotten(); *link > oldest;) {
      const Record& earlier = entry(*link).record;
      bool isOwn = earlier.actor == record.actor;
      if (!isOwn && !conflict && !isOrdered(earlier)) {
        if (Range bytes = commonBytes(earlier, record); !bytes.empty())
          conflict = {earlier, other != Shadow::Read, bytes};
      }
      bool isCovered = kind == Shadow::Write && record.count == 1 &&
                       contains({record.begin, endOf(record)}, {earlier.begin, endOf(earlier)});
      bool repeats = kind == other && identityOf(record) == identityOf(earlier);
      if (repeats || (isCovered && isOrdered(earlier)))
        *link = entry(*link).next;
      else
        link = &entry(*link).next;
    }
  }
};

std::string whoDid(const Record& record) {
  auto [x, y, z] = record.program;
  return text("on pipe ", nameOf(Pipe(record.pipe)), " of ", record.onCube ? "AIC " : "AIV ",
              record.core, x < 0 ? "" : text(", program id (", x, ", ", y, ", ", z, ")"));
}

Fault describe(const Launch& launch, const Region& region, const Access& access,
               const Record& later, const Conflict& conflict) {
  const node::Port& port = *launch.port;
  const Record& earlier = conflict.earlier;
  const char* before = conflict.wasWrite ? "write" : "read";
  int64_t start = region.pointer - port.heapOf(0);
  std::string message = text(nounFor(access.role), " after ", before, " of bytes [",
                             conflict.bytes.begin - start, ", ", conflict.bytes.end - start,
                             ") of ", region.name, ": '", access.site->name, "' ", whoDid(later));
  Note other{nullptr,
             text("nothing orders it after the ", before, " by ", port.nameOf(earlier.actor), ", ",
                  whoDid(earlier)),
             earlier.place};
  Note advice{nullptr, "order them with barrier_all, or with a notify after the first and a wait "
                       "before the second: a signal covers only what its program has done or seen"};
  return {FaultKind::Race, message, {other, advice}, access.site};
}

Record blankFor(const Launch& launch, const Access& access, NodeOrder::Stamp stamp) {
  auto [block, program] = access.agent;
  Record record{};
  record.place = {launch.port->source, access.site->index};
  record.tick = stamp.tick;
  record.actor = launch.port->actor;
  record.lane = stamp.lane;
  std::ranges::copy(program == kNoProgram ? std::array<int64_t, 3>{-1} : launch.placeOf(program),
                    record.program);
  record.core = launch.coreNumber(block, access.lane.core);
  record.pipe = static_cast<uint8_t>(access.lane.pipe);
  record.onCube = launch.kernel.cube && access.lane.core == 0;
  return record;
}

} // namespace

void checkAcrossRanks(const Launch& launch, NodeOrder& order, const Operand& operand,
                      const Access& access, const Clock& clock) {
  node::Port& port = *launch.port;
  const Region& region = launch.memory.regions[operand.region];
  Record record = blankFor(launch, access, order.stamp(access));
  auto kind = access.role == Role::Atomic ? Shadow::Atomic
              : writes(access.role)       ? Shadow::Write
                                          : Shadow::Read;
  Visit visit{port.board.shadow, order.knowledge(clock.known), kind};
  std::unique_lock lock(port);
  forEachRunInside(operand, region.storage, [&](Range run) {
    int64_t begin = region.onHost(run).begin - port.heapOf(0);
    if (record.count == 1 && begin >= record.begin + record.length)
      record.stride = begin - record.begin;
    if (record.count > 0 && run.size() == record.length &&
        begin == record.begin + record.count * record.stride) {
      ++record.count;
      return;
    }
    if (record.count > 0)
      visit.add(record);
    record.begin = begin, record.length = record.stride = run.size(), record.count = 1;
  });
  if (record.count > 0)
    visit.add(record);
  lock.unlock();
  if (visit.conflict)
    reportFault(describe(launch, region, access, record, *visit.conflict));
}

} // namespace tilenpu
