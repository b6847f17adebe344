#include "simt/group.h"

#include "machine/core.h"

#include <cstring>

namespace tilenpu::simt {

using Form = Value::Form;

void Group::start(Context& newContext, std::span<const int64_t> words, std::byte* storage) {
  context = &newContext;
  const Program& program = context->program;
  state = State::Ready;
  active = threads = {0, program.threads};
  next = 0;
  frames.clear();
  values.clear();
  for (bool isWide : program.isWide) {
    values.push_back({Form::Affine, isWide, false, 0, 0, storage});
    storage += program.bytesOfRegister(isWide);
  }
  Value* value = values.data();
  for (std::span<const int64_t> given : {words, std::span(program.constants)}) {
    for (int64_t word : given)
      value++->setUniform(word);
  }
  if (!context->races)
    return;
  undefined.resize(values.size());
  std::ranges::fill(undefined, Mask());
  for (int word : program.scalars)
    undefined[word] = words[word + 1] ? threads : Mask();
}

Group Group::splitOff(int warp) const {
  Group part = *this;
  part.threads = threads & Mask::ofWarp(warp);
  part.active = active & part.threads;
  for (Frame& frame : part.frames) {
    frame.outer = frame.outer & part.threads;
    frame.otherwise = frame.otherwise & part.threads;
  }
  for (Value& value : part.values)
    value.isWrittenOut = false;
  if (part.active.empty()) {
    part.state = State::Ready;
    part.next = frames.back().exit;
  }
  return part;
}

uint64_t Group::fingerprint() const {
  uint64_t hash = next;
  auto mix = [&](uint64_t word) { hash = std::rotl(hash ^ word, 23) * 0x9e3779b97f4a7c15; };
  active.forEach(mix);
  for (const Value& value : values)
    active.forEach([&](int thread) { mix(value.at(thread)); });
  return hash;
}

void Group::run() {
  const std::vector<Step>& steps = context->program.steps;
  int64_t end = std::ssize(steps);
  try {
    for (state = State::Ready; state == State::Ready && next < end;)
      execute(steps[next++]);
  } catch (Fault& fault) {
    fault.site = fault.site ? fault.site : lastStep().site;
    throw;
  }
  if (state == State::Ready)
    state = State::Done;
}

[[gnu::always_inline]] inline void Group::execute(const Step& step) {
  switch (step.opcode) {
  case Opcode::Compute:
    return compute(step);
  case Opcode::Move:
    return move(step, false);
  case Opcode::Yield:
    return move(step, frames.back().hasDiverged);
  case Opcode::If:
    frames.emplace_back(active, step.option);
    narrow(step);
    frames.back().otherwise = frames.back().outer.without(active);
    return;
  case Opcode::Else:
    frames.back().exit = step.option;
    return become(frames.back().otherwise);
  case Opcode::Loop:
    frames.emplace_back(active, step.option);
    return;
  case Opcode::Stay:
    return narrow(step);
  case Opcode::Repeat:
    next = step.option;
    return context->core.spend(active.endWarp() - active.firstWarp());
  case Opcode::Retry:
    state = State::Retrying;
    return;
  case Opcode::End:
    active = frames.back().outer;
    frames.pop_back();
    if (active.empty())
      next = frames.back().exit;
    return;
  case Opcode::Barrier:
    state = State::AtBarrier;
    return;
  case Opcode::BeginAtomic:
    active = {active.begin, active.begin + 1};
    return beginAtomic(*this, step);
  case Opcode::EndAtomic:
    endAtomic(*this, step);
    active = frames.back().outer & Mask(active.end, threads.end);
    next = active.empty() ? next : step.option;
    return;
  case Opcode::Load:
    return load(*this, step);
  case Opcode::Store:
    return store(*this, step);
  case Opcode::Atomic:
    return atomic(*this, step);
  case Opcode::Shuffle:
    return shuffle(*this, step);
  case Opcode::Reduce:
    return reduce(*this, step);
  case Opcode::Query:
    return query(*this, step);
  case Opcode::Print:
    return print(*this, step);
  case Opcode::Assert:
    return assertAll(*this, step);
  }
}

[[gnu::always_inline]] inline void Group::compute(const Step& step) {
  Value& result = out(step);
  count(step.function->work, step.option ? 0 : result.isWide ? 2 : 1);
  if (context->races)
    traceUndefined(step);
  if (step.inputCount != 2 ||
      !applyCommonRule(step.function->rule, result, in(step, 0), in(step, 1)))
    computeInGeneral(step);
}

void Group::computeInGeneral(const Step& step) {
  const Arithmetic& function = *step.function;
  Value& result = out(step);
  Value* inputs[3];
  bool isUniform = true;
  for (int i = 0; i < step.inputCount; ++i) {
    inputs[i] = &in(step, i);
    isUniform &= inputs[i]->isUniform();
  }
  if (applyRule(function, result, inputs, context->program.threads))
    return;
  Source sources[3];
  for (int i = 0; i < step.inputCount; ++i)
    sources[i] = inputs[i]->source(threads);
  if (!isUniform)
    return function.loop(result.overwrite(), sources, active.firstWarp(), active.endWarp());
  function.loop(result.overwrite(), sources, threads.firstWarp(), threads.firstWarp() + 1);
  result.setUniform(result.at(threads.begin));
  result.isWrittenOut = true;
}

/// An input counts unless an initialised one makes it irrelevant.
void Group::traceUndefined(const Step& step) {
  auto of = [&](int input) -> const Mask& { return undefined[step.inputs[input]]; };
  Mask& result = undefined[step.output] = {};
  for (int i = 0; i < step.inputCount; ++i) {
    if (!of(i).empty())
      result = result | (of(i) & active);
  }
  Rule rule = step.function->rule;
  if (result.empty() || (rule != Rule::Select && rule != Rule::And && rule != Rule::Or))
    return;
  result = Mask::where(result, [&](int thread) {
    if (rule == Rule::Select)
      return of(0).contains(thread) || of(in(step, 0).at(thread) ? 1 : 2).contains(thread);
    auto settles = [&](int i) {
      return !of(i).contains(thread) && in(step, i).at(thread) == -(rule == Rule::Or);
    };
    return !settles(0) && !settles(1);
  });
}

void Group::move(const Step& step, bool keepsOthers) {
  Value &from = in(step, 0), &to = out(step);
  if (context->races) {
    Mask& kept = undefined[step.output];
    kept = keepsOthers ? kept.without(kept & active) : Mask();
    kept = kept | (undefined[step.inputs[0]] & active);
  }
  if (keepsOthers) {
    count(Work::Simple);
    to.blend(from, active, threads);
  } else if (from.form != Form::Lanes) {
    to.set(from.form, from.base, from.stride);
  } else if (step.option) {
    std::swap(from, to);
  } else {
    int64_t begin = active.firstWarp() * to.warpBytes(), end = active.endWarp() * to.warpBytes();
    std::memcpy(to.overwrite() + begin, from.lanes + begin, end - begin);
  }
}

/// Leaves the threads in which the step's condition holds.
void Group::narrow(const Step& step) {
  count(Work::Simple);
  if (context->races)
    requireDefined(step, 0, 1, "the condition");
  const Value& condition = in(step, 0);
  if (condition.isUniform()) {
    if (!condition.base)
      become({});
    return;
  }
  Mask chosen = condition.whereTrue(active);
  frames.back().hasDiverged |= !chosen.empty() && !active.without(chosen).empty();
  become(chosen);
}

void Group::become(const Mask& chosen) {
  active = chosen;
  if (active.empty())
    next = frames.back().exit;
}

void Group::requireDefined(const Step& step, int first, int end, const char* what) const {
  for (int input = first; input < end; ++input) {
    if (undefined[step.inputs[input]].empty())
      continue;
    if (Mask users = undefined[step.inputs[input]] & active; !users.empty())
      reportUndefined(step, text(what, " of '", step.site->name,
                                 "' depends on uninitialised data in ", users.name()));
  }
}

void Group::reportUndefined(const Step& step, std::string message) const {
  Fault fault{FaultKind::Uninitialized, std::move(message), {}, step.site};
  if (const Site* origin = context->firstUndefinedRead)
    fault.notes.push_back(
        {origin, text("'", origin->name, "' was the first to read uninitialised data")});
  reportFault(std::move(fault));
}

} // namespace tilenpu::simt
