// Races in global memory: between pipes, between the cores of a block, and between programs.
#pragma once

#include "checker/clock.h"
#include "checker/node_order.h"
#include "checker/undo_log.h"
#include "machine/launch.h"

#include <map>
#include <optional>

namespace tilenpu {

/// Keeps, for each range of bytes, its last plain write and the reads and atomics since.
class GlobalAccesses {
  struct Doubt {
    const Region* region;
    Access earlier;
    Access later;
    Range bytes;
    std::vector<std::byte> before;
  };

public:
  /// What is kept for each core, so that only its own host thread touches it.
  struct Writes {
    std::vector<Doubt> doubts;
    std::vector<Range> unsaved;
    UndoLog undo;
  };

  /// In a trial, blocks may run at once. Whatever they overwrite is saved, and two that write the
  /// same byte race even if they agree.
  GlobalAccesses(const Launch& launch, Releases& releases, NodeOrder* node, bool isTrial);

  /// Reports it if the access races with an earlier one, and records it. An atomic publishes
  /// `clock`, and if `acquires` it adds to `clock` what earlier atomics on its bytes have
  /// published.
  void access(const Operand& operand, const Access& access, Clock& clock, bool acquires,
              Writes& writes);

  /// Two unordered writes are no race if the second changes nothing. Reports one that `access`
  /// has let pass, if it did. `now(address)` gives the new bytes.
  template <typename Now>
  void settle(Writes& writes, Now now) const {
    for (const Doubt& pending : writes.doubts)
      requireUnchanged(pending, now(pending.bytes.begin));
    writes.doubts.clear();
  }

  void listReleases(std::vector<const Release**>& holders);

private:
  struct Segment {
    int64_t end;
    std::optional<Access> write;
    std::vector<Access> reads = {};
    std::vector<Access> atomics = {};
    const Release* published = nullptr;
    std::optional<Access> twin = {}; ///< An unordered write of the same value as `write`.
  };
  using Segments = std::map<int64_t, Segment>;

  /// An access in the making.
  struct Visit {
    const Region& region;
    const Access& access;
    Clock& clock;
    Writes& writes;
  };

  Segments::iterator splitAt(int64_t address);
  void overwrite(const Visit& visit, Range bytes);
  void share(const Visit& visit, Range bytes, bool acquires);
  void check(const Visit& visit, const Segment& segment, Range bytes);
  void doubt(const Visit& visit, const Access& earlier, Range bytes);
  bool isOrdered(const Visit& visit, const Access& earlier);
  void requireUnchanged(const Doubt& doubt, const std::byte* now) const;
  void report(const Region& region, const Access& earlier, const Access& later, Range bytes) const;

  const Launch& launch;
  Releases& releases;
  NodeOrder* node; ///< Null unless the launch has a port.
  const bool isTrial;
  std::vector<bool> isWritten; ///< By region. What the kernel never writes cannot race.
  bool anySiteAcquires = false;
  bool canOrderPrograms = false;
  std::mutex mutex;
  Segments segments; ///< By host address, since arguments may overlap.
};

/// Whether blocks have any way to order their accesses, or to share bytes that are written.
bool blocksCanInteract(const Kernel& kernel);

/// Whether a scalar access at `site` learns from the atomics before it.
bool acquires(const Site& site);

} // namespace tilenpu
