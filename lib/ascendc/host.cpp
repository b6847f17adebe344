#include "ascendc/host.h"

#include <cstdio>

namespace tilenpu::ascendc {
namespace {

thread_local Host* active = nullptr;

constexpr uint32_t kIterationsPerPoll = 1 << 20;

} // namespace

Host* Host::current() { return active; }

int Host::run(Code& code, uintptr_t main, std::vector<std::string> arguments, const Server& serve,
              const std::function<void()>& poll) {
  Host host(code, serve, poll);
  std::vector<char*> words;
  for (std::string& argument : arguments)
    words.push_back(argument.data());
  words.push_back(nullptr);
  auto start = [&] {
    host.status = reinterpret_cast<int (*)(int, char**)>(main)(arguments.size(), words.data());
  };
  active = &host;
  try {
    host.guard.call([](void* body) { (*static_cast<decltype(start)*>(body))(); }, &start);
  } catch (...) {
    host.failure = std::current_exception();
  }
  active = nullptr;
  std::fflush(nullptr);
  if (host.failure)
    std::rethrow_exception(host.failure);
  return host.status;
}

/// Runs the caller's code, where a crash is not the application's.
template <typename Body>
auto Host::outside(Body body) {
  active = nullptr;
  try {
    auto result = body();
    active = this;
    return result;
  } catch (...) {
    failure = std::current_exception();
  }
  guard.leave();
}

int64_t Host::request(const void* frame, Interface::Request kind, const char* name, int64_t first,
                      int64_t second, std::span<const char> data) {
  // What a kernel prints comes after what the host has.
  std::fflush(stdout);
  int site = guard.sites.at(Callers(frame, this)).site.index;
  return outside([&] { return serve(kind, name, first, second, data, site); });
}

void Host::iterate() {
  if (++iterations % kIterationsPerPoll == 0)
    outside([&] { return poll(), 0; });
}

void Host::fail(const void* frame, Fault fault) {
  fault.site = &guard.sites.at(Callers(frame, this)).site;
  failure = std::make_exception_ptr(std::move(fault));
  guard.leave();
}

void Host::exit(int given) {
  status = given;
  guard.leave();
}

} // namespace tilenpu::ascendc
