#include "simt/mask.h"

#include "machine/fault.h"

namespace tilenpu::simt {

std::string Mask::name() const {
  constexpr int kMostRuns = 4;
  std::string listed = end - begin == 1 ? "thread " : "threads ";
  int runs = 0;
  forEachRun([&](int first, int last) {
    if (runs++ < kMostRuns)
      listed += text(runs > 1 ? ", " : "", first, last - first > 1 ? text(" to ", last - 1) : "");
  });
  return runs > kMostRuns ? listed + " and others" : listed;
}

} // namespace tilenpu::simt
