// Each function here hands on its own frame, from which the user's line is found.
#include "ascendc/host.h"
#include "ascendc/run.h"
#include "machine/launch.h"

#include <cstdio>

#define FRAME __builtin_frame_address(0)

namespace tilenpu::ascendc {
namespace {

[[noreturn]] void failOnHost(const void* frame, Fault fault) {
  if (Host* host = Host::current())
    host->fail(frame, std::move(fault));
  // A thread that the application has started has nobody to tell.
  std::fprintf(stderr, "%s\n", fault.message.c_str());
  std::abort();
}

Run& runAt(const void* frame) {
  if (Run* run = Run::above(frame)) [[likely]]
    return *run;
  failOnHost(frame, {FaultKind::Assertion,
                     "the host calls a function that only a core can run",
                     {{nullptr, "launch a kernel with <<<blocks, nullptr, stream>>>"}}});
}

template <auto Function>
struct Located;

template <typename Result, typename... Arguments, Result (*Function)(Arguments...)>
struct Located<Function> {
  static Result call(Arguments... arguments) {
    return runAt(FRAME).call(FRAME, [&] { return Function(arguments...); });
  }
};

Locals* locals() { return runAt(FRAME).locals; }

void getState(isa::State* into) { *into = runAt(FRAME).core.isa; }

void setMask(uint64_t high, uint64_t low) {
  isa::State& state = runAt(FRAME).core.isa;
  state.mask[0] = low, state.mask[1] = high;
}

uint64_t setControl(uint64_t which, uint64_t bits) {
  uint64_t& control = runAt(FRAME).core.isa.control;
  return control = (control & ~which) | (bits & which);
}

void setPadding(int64_t bits) { runAt(FRAME).core.isa.padding = bits; }

void expect(isa::Extent tensor) {
  isa::State& state = runAt(FRAME).core.isa;
  if (state.tensorCount < std::ssize(state.tensors))
    state.tensors[state.tensorCount++] = tensor;
}

isa::Pointer locate(const void* address) { return runAt(FRAME).locate(address); }

int64_t load(Type type, isa::Pointer from) {
  Run& run = runAt(FRAME);
  return run.call(FRAME, [&] { return run.load(type, from); });
}

void store(Type type, isa::Pointer to, int64_t bits) {
  Run& run = runAt(FRAME);
  run.call(FRAME, [&] { run.store(type, to, bits); });
}

isa::Scalar operand(int64_t bits) { return runAt(FRAME).operand(bits); }

void cleanCache(isa::Pointer line, bool whole) { runAt(FRAME).cleanCache(FRAME, line, whole); }

void access(const void* address, int64_t bytes, bool writes) {
  if (Run* run = Run::above(FRAME))
    run->access(FRAME, address, bytes, writes);
}

void iterate(int simple, int divisions, bool mayWait) {
  if (Run* run = Run::above(FRAME))
    run->iterate(FRAME, simple, divisions, mayWait);
  else if (Host* host = Host::current())
    host->iterate();
}

void post(const void* job) { runAt(FRAME).job = job; }

int receive(void* job, int64_t bytes) {
  Run& run = runAt(FRAME);
  return run.call(FRAME, [&] { return run.receive(job, bytes); });
}

int print(const char* format, std::va_list arguments) {
  Run* run = Run::above(FRAME);
  if (!run)
    return std::vprintf(format, arguments);
  char* printed = nullptr;
  int length = vasprintf(&printed, format, arguments);
  if (length < 0)
    return length;
  Launch& launch = *run->core.launch;
  std::lock_guard lock(launch.printing);
  launch.printed[run->core.block->index] += printed;
  std::free(printed);
  return length;
}

void fail(Failure failure, const char* message) {
  constexpr FaultKind kinds[] = {FaultKind::OutOfBounds, FaultKind::Deadlock, FaultKind::Assertion,
                                 FaultKind::Misaligned, FaultKind::FlagMisuse};
  FaultKind kind = kinds[static_cast<int>(failure)];
  Run* run = Run::above(FRAME);
  if (!run)
    failOnHost(FRAME, {kind, message});
  run->call(FRAME, [&] {
    std::string_view said = message;
    if (!said.starts_with("%s"))
      throw Fault{kind, message};
    throw Fault{kind, text("'", run->core.isa.origin->site.name, "'", said.substr(2))};
  });
}

void exit(int status) {
  if (Run* run = Run::above(FRAME))
    run->call(FRAME, [] { throw Fault{FaultKind::Assertion, "a kernel calls exit"}; });
  if (Host* host = Host::current())
    host->exit(status);
  std::exit(status);
}

int64_t request(Interface::Request kind, const char* name, int64_t first, int64_t second,
                const void* data, int64_t bytes) {
  if (Run* run = Run::above(FRAME))
    run->call(FRAME, [] {
      throw Fault{FaultKind::Assertion, "a kernel calls a function that only the host can run"};
    });
  Host* host = Host::current();
  if (!host)
    failOnHost(FRAME, {FaultKind::Assertion, "only the thread of main may call AscendCL"});
  return host->request(FRAME, kind, name, first, second,
                       {static_cast<const char*>(data), size_t(bytes)});
}

} // namespace

const Interface& interface() {
#define TILENPU_LOCATE(name) .name = Located<isa::name>::call,
  static const Interface table{TILENPU_INSTRUCTIONS(TILENPU_LOCATE).locals = locals,
                               .getState = getState,
                               .setMask = setMask,
                               .setControl = setControl,
                               .setPadding = setPadding,
                               .expect = expect,
                               .locate = locate,
                               .load = load,
                               .store = store,
                               .peek = Located<isa::peekScalar>::call,
                               .find = Located<isa::findScalar>::call,
                               .operand = operand,
                               .cleanCache = cleanCache,
                               .access = access,
                               .iterate = iterate,
                               .post = post,
                               .receive = receive,
                               .print = print,
                               .fail = fail,
                               .exit = exit,
                               .request = request};
  return table;
}

} // namespace tilenpu::ascendc
