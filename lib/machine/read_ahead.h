// A chip copies the next tile while it computes on this one. The host can at least fetch it.
#pragma once

#include "data/bytes.h"
#include "machine/instruction.h"

#include <algorithm>

namespace tilenpu {

/// Guesses that each copy to or from GM moves on as far as it last did, and has the host's cache
/// fetch that place a few lines at a time. A wrong guess changes no result.
class ReadAhead {
public:
  void executing(const Instruction& instruction) {
    const Site& site = *instruction.site;
    if (site.inputs == 0 || site.outputs == 0)
      return;
    const Operand &in = instruction.in(), &out = instruction.out();
    if (in.space == Space::GM || out.space == Space::GM)
      copying(site, in.space == Space::GM ? in : out);
    else if (hasLines)
      fetchSome();
  }

private:
  static constexpr int kStreams = 4;
  static constexpr int64_t kLeastBytes = 2 << 10, kMostBytes = 64 << 10, kLinesAtOnce = 16;

  struct Stream {
    const Site* site; ///< Only compared.
    uintptr_t last, next, end;
  };

  void copying(const Site& site, const Operand& global) {
    int64_t bytes = global.count() * width(global.type);
    if (bytes < kLeastBytes || bytes > kMostBytes || !global.isDense())
      return;
    auto start = reinterpret_cast<uintptr_t>(global.first());
    Stream* stream = std::ranges::find(streams, &site, &Stream::site);
    if (stream == std::end(streams)) {
      streams[replaced++ % kStreams] = {&site, start, 0, 0};
      return;
    }
    uintptr_t next = 2 * start - stream->last;
    *stream = {&site, start, next, next + bytes};
    hasLines = true;
  }

  void fetchSome() {
    hasLines = false;
    for (Stream& stream : streams) {
      uintptr_t stop = std::min(stream.end, stream.next + kLinesAtOnce * sizeof(CacheLine));
      for (; stream.next < stop; stream.next += sizeof(CacheLine))
        __builtin_prefetch(reinterpret_cast<const void*>(stream.next), 0, 2);
      hasLines |= stream.next < stream.end;
    }
  }

  Stream streams[kStreams] = {};
  unsigned replaced = 0;
  bool hasLines = false;
};

} // namespace tilenpu
