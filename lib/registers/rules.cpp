// Steps that compute nothing, and tell the checker where the chip would not do as an op says.
//
// The text of a requirement's site is the reason for it. Its first number is 1 if it concerns the
// control register, and 0 if it concerns an access.
#include "machine/core.h"
#include "registers/step.h"

namespace tilenpu::registers {
namespace {

void report(const Frame& frame, const Step& step) {
  const Site& site = frame.siteOf(step);
  reportFault({step.numbers[0] ? FaultKind::FlagMisuse : FaultKind::Misaligned,
               text("'", site.name, "' ", site.text),
               {},
               &site});
}

/// Slots: two registers and a mask. Lanes that are uninitialised may differ.
template <typename T>
void requireSame(Frame& frame, const Step& step) {
  if (!frame.ubShadow)
    return;
  const T *left = frame.value<T>(step, 0), *right = frame.value<T>(step, 1);
  const auto* mask = frame.value<MaskLane<T>>(step, 2);
  auto isUndefined = [&](int64_t i) {
    return frame.hasUndefined && (frame.shadow<T>(step, 0)[i] || frame.shadow<T>(step, 1)[i] ||
                                  frame.shadow<MaskLane<T>>(step, 2)[i] & 1);
  };
  for (int64_t i = 0; i < kLanes<T>; ++i) {
    if (left[i] != right[i] && mask[i] & 1 && !isUndefined(i))
      report(frame, step);
  }
}

/// Of an unsigned scalar. The second number is the limit.
void requireAtMost(Frame& frame, const Step& step) {
  if (frame.ubShadow && uint64_t(frame.word(step, 0)) > uint64_t(step.numbers[1]))
    report(frame, step);
}

/// Slots: a register, whose inactive lanes become uninitialised, and a mask.
template <typename T>
void spoilInactive(Frame& frame, const Step& step) {
  if (!frame.ubShadow)
    return;
  const auto* mask = frame.value<MaskLane<T>>(step, 1);
  for (int64_t i = 0; i < kLanes<T>; ++i) {
    if (!(mask[i] & 1)) {
      frame.startShadows();
      frame.shadow<T>(step, 0)[i] = ~T{0};
    }
  }
}

void prepareSame(Step& step) {
  step.run = withWidth(width(step.type), []<typename T>() -> Action { return requireSame<T>; });
}

void prepareSpoil(Step& step) {
  step.run = withWidth(width(step.type), []<typename T>() -> Action { return spoilInactive<T>; });
}

const Register kinds{
    {"require_same", Work::Simple, nullptr, nullptr, prepareSame},
    {"require_at_most", Work::Simple, requireAtMost},
    {"spoil_inactive", Work::Simple, nullptr, nullptr, prepareSpoil},
};

} // namespace
} // namespace tilenpu::registers
