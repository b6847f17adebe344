// What L2 holds, from one launch to the next.
#pragma once

#include "timing/tally.h"
#include "timing/trace.h"

#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>

namespace tilenpu {

/// It is empty at first, keeps what is written until that is evicted, and evicts what was used
/// longest ago. Sectors that were used at about the same time go together.
class L2Cache {
  /// Twice the age in which a sector was last used, plus one if it holds a write.
  using Stamp = uint32_t;

public:
  /// What one cache knows of one array. Its sectors keep their room after this is gone.
  struct Array {
    int64_t size = 0; ///< In bytes.
    bool isWorkspace = false;
    int link = -1; ///< The other rank that has it, if any. It then passes this cache by.
    std::unique_ptr<Stamp[], decltype(&std::free)> stamps = {nullptr, std::free};
  };

  explicit L2Cache(int64_t size) : population(4), capacity(size / kSectorBytes) {}

  /// The sectors that a launch has read or written for the first time, outside its workspace.
  struct FirstUses {
    int64_t read = 0, missed = 0, written = 0;
  };

  /// The addresses of this launch number these arrays.
  void startLaunch(std::vector<Array*> ofLaunch);
  bool isWorkspace(Address address) const { return arrays[address >> kArrayShift]->isWorkspace; }
  int linkOf(Address address) const { return arrays[address >> kArrayShift]->link; }
  /// Uses `bytes` from `first` on, and returns how many of their sectors it did not hold.
  int64_t use(Address first, int64_t bytes, bool writes);
  /// How many written sectors it has evicted since the last call.
  int64_t takeEvictedWrites();
  /// Frees the room of an array that nothing will read, without writing it back.
  void discard(Array& array);

  std::mutex inUse; ///< By the launch that is being replayed.
  FirstUses firstUses;

private:
  Stamp* stampsOf(int64_t array);
  void evict();

  std::vector<Array*> arrays;
  std::vector<int64_t> population; ///< By stamp. Its last two are the present age.
  int64_t capacity;
  int64_t held = 0;
  Stamp oldest = 2;   ///< Sectors with a lower stamp are gone.
  Stamp launched = 2; ///< Those with a lower one have not been used by this launch.
  int64_t evictedWrites = 0;
};

/// A device's L2, and its arrays that outlive a launch, by their first byte on the host.
struct Residence {
  L2Cache& l2;
  std::map<int64_t, L2Cache::Array*> arrays;
};

} // namespace tilenpu
