// L0A, L0B and the bias table. No kernel addresses them, so each is a queue of whole matrices.
#pragma once

#include "data/bytes.h"

#include <deque>
#include <utility>
#include <vector>

namespace tilenpu {

struct StagedMatrix {
  /// Row-major. An integer bias keeps its bits.
  const float* values() const { return reinterpret_cast<const float*>(storage.data()); }

  float* makeRoom(int64_t count) {
    size_t lines = ceilDiv(count * sizeof(float), sizeof(CacheLine));
    if (lines > storage.size())
      storage.resize(lines);
    return reinterpret_cast<float*>(storage.data());
  }

  std::vector<CacheLine> storage;
  int64_t pitch;
  int64_t extent; ///< Along the axis that is not k.
  /// For the checker: which places along that axis are uninitialised. Empty if none is.
  std::vector<int32_t> undefined;
};

/// Holds what MTE1 has read from L1 and M has yet to multiply.
class Staging {
public:
  StagedMatrix& receive() {
    StagedMatrix& matrix = queue.emplace_back(std::move(spare));
    matrix.undefined = std::exchange(nextUndefined, {});
    return matrix;
  }

  const StagedMatrix& front() const { return queue.front(); }

  void pop() {
    spare = std::move(queue.front());
    queue.pop_front();
  }

  void clear() {
    queue.clear();
    nextUndefined.clear();
  }

  std::vector<int32_t> nextUndefined;

private:
  std::deque<StagedMatrix> queue;
  StagedMatrix spare; ///< Kept for its allocation.
};

} // namespace tilenpu
