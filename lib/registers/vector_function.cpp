#include "registers/vector_function.h"

#include "machine/core.h"
#include "machine/launch.h"
#include "machine/observer.h"
#include "timing/hooks.h"

#include <algorithm>
#include <cstring>
#include <map>

namespace tilenpu::registers {
namespace {

constexpr int64_t kCacheLine = 64;

std::map<std::string, Kind>& kinds() {
  static std::map<std::string, Kind> all;
  return all;
}

/// They are empty whenever a core is suspended, so the cores of a thread can share them.
thread_local std::vector<Footprint> footprints;

bool touchesMemory(const Step& step) {
  return step.site >= 0 &&
         (step.work == Work::Load || step.work == Work::Store || step.work == Work::Gather);
}

} // namespace

Register::Register(std::initializer_list<Kind> added) {
  for (const Kind& kind : added)
    kinds().emplace(kind.name, kind);
}

const Site& Frame::siteOf(const Step& step) const {
  return call.core.launch->kernel.sites[step.site];
}

void Frame::startShadows() {
  if (!std::exchange(hasUndefined, true))
    std::memset(shadows - constantBytes, 0, size);
}

void Frame::requireDefined(const Step& step, int slot) const {
  if (hasUndefined && *shadow<int64_t>(step, slot))
    call.core.observer->usedUndefined(call.core, siteOf(step));
}

void Frame::reportAccesses() {
  for (const Step* step : accesses) {
    const Site& site = siteOf(*step);
    footprints[step->access].report(call, site, site.operands[0].role);
  }
}

void Frame::pause() {
  reportAccesses();
  call.core.spend(8 * std::exchange(iterations, 0));
  if (footprints)
    footprints = registers::footprints.data();
}

int VectorFunction::addStep(const std::string& name, Type type, const std::vector<int32_t>& slots,
                            const std::vector<int64_t>& numbers, int instructions, int site) {
  const Kind& kind = kinds().at(name);
  Step& step = steps.emplace_back(Step{kind.run,
                                       kind.propagate,
                                       {},
                                       {},
                                       type,
                                       kind.work,
                                       instructions,
                                       static_cast<int32_t>(slots.size()),
                                       site,
                                       -1});
  for (size_t i = 0; i < slots.size(); ++i)
    step.slots.at(i) = slots[i];
  for (size_t i = 0; i < numbers.size(); ++i)
    step.numbers.at(i) = numbers[i];
  if (kind.prepare)
    kind.prepare(step);
  return static_cast<int>(steps.size()) - 1;
}

void VectorFunction::finish(int64_t size, std::vector<std::byte> newConstants,
                            std::vector<int32_t> slots, std::vector<bool> areShadows) {
  frameSize = roundUp(size, kCacheLine);
  constants = std::move(newConstants);
  argumentSlots = std::move(slots);
  argumentShadows = std::move(areShadows);
  for (Step& step : steps) {
    if (touchesMemory(step)) {
      step.access = static_cast<int32_t>(accesses.size());
      accesses.push_back(&step);
    }
  }
}

Frame VectorFunction::enter(const Call& call) const {
  Core& core = call.core;
  std::vector<std::byte>& memory = core.functionMemory;
  memory.resize(std::max<size_t>(memory.size(), 2 * frameSize + kCacheLine));
  std::byte* start = memory.data() + (-reinterpret_cast<uintptr_t>(memory.data()) % kCacheLine);
  // Constants lie below slot 0.
  std::byte* values = std::copy(constants.begin(), constants.end(), start);
  Buffer& ub = core.buffers[static_cast<int>(Space::UB)];
  Frame frame{
      call,         values,       values + frameSize, values,   frameSize, std::ssize(constants),
      steps.data(), steps.data(), ub.data(),          ub.size()};
  if (core.observer) {
    footprints.resize(std::max(footprints.size(), accesses.size()));
    frame.footprints = footprints.data();
    frame.ubShadowPages = &core.observer->shadowOfUb(core);
    frame.ubShadow = frame.ubShadowPages->data();
    frame.accesses = accesses;
    frame.alignment = core.launch->chip.alignment[static_cast<int>(Space::UB)];
  }
  for (size_t i = 0; i < argumentSlots.size(); ++i) {
    int64_t word = call.arguments[i];
    if (argumentSlots[i] >= 0 && !argumentShadows[i]) {
      std::memcpy(values + argumentSlots[i], &word, sizeof word);
    } else if (argumentSlots[i] >= 0 && word) {
      frame.startShadows();
      std::memset(frame.shadows + argumentSlots[i], kPoison, sizeof word);
    }
  }
  return frame;
}

void VectorFunction::run(const Call& call) const {
  Frame frame = enter(call);
  try {
    if (call.core.observer || call.core.timing) {
      runObserved(frame);
    } else {
      for (const Step* end = steps.data() + steps.size(); frame.next != end;) {
        const Step& step = *frame.next++;
        step.run(frame, step);
      }
    }
    frame.reportAccesses();
  } catch (Fault& fault) {
    std::ranges::for_each(footprints, &Footprint::clear);
    if (!fault.site && frame.next[-1].site >= 0)
      fault.site = &frame.siteOf(frame.next[-1]);
    fault.notes.push_back({call.instruction.site, "in the vector function that is called here"});
    throw;
  }
  call.core.spend(8 * frame.iterations);
}

void VectorFunction::tallyBuffers(const Call& call) const {
  for (auto [first, rank, type, role] : buffers) {
    const int64_t* word = &call.arguments[first];
    Operand buffer{{role, Space::UB, 0, word[1], 0, 0}, {nullptr, word[2], type, rank, {}}};
    for (int axis = 0; axis < rank; ++axis)
      buffer.axes[axis] = {word[3 + 2 * axis], word[4 + 2 * axis]};
    if (buffer.count() > 0)
      call.core.timing->tally.buffers.push_back(buffer);
  }
}

void VectorFunction::runObserved(Frame& frame) const {
  TimingHooks* timing = frame.call.core.timing;
  if (timing)
    tallyBuffers(frame.call);
  for (const Step* end = steps.data() + steps.size(); frame.next != end;) {
    const Step& step = *frame.next++;
    if (timing)
      timing->tally.add(step.work, step.instructions);
    if (frame.hasUndefined && step.propagate)
      step.propagate(frame, step);
    step.run(frame, step);
  }
}

void moveShadows(Frame& frame, const Step& step) {
  frame.data = frame.shadows;
  step.run(frame, step);
  frame.data = frame.values;
}

} // namespace tilenpu::registers
