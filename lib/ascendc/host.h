// The host's side of an application in C++: its `main`, which asks the caller for memory and
// launches.
#pragma once

#include "ascendc/code.h"
#include "ascendc/guard.h"

#include <functional>

namespace tilenpu::ascendc {

class Host {
public:
  /// Answers an `Interface::request`. What it throws ends `main`, and comes out of `run`.
  using Server = std::function<int64_t(Interface::Request kind, const char* name, int64_t first,
                                       int64_t second, std::span<const char> data, int site)>;

  /// The one whose `main` this thread is in, unless it is being answered.
  static Host* current();

  /// Returns the status of `main`. Calls `poll` now and then. Throws a Fault if the code fails.
  static int run(Code& code, uintptr_t main, std::vector<std::string> arguments,
                 const Server& serve, const std::function<void()>& poll);

  // As in Interface. `frame` is that of the function that the code has called.
  int64_t request(const void* frame, Interface::Request kind, const char* name, int64_t first,
                  int64_t second, std::span<const char> data);
  void iterate();
  [[noreturn]] void fail(const void* frame, Fault fault);
  [[noreturn]] void exit(int status);

  Guard guard;

private:
  Host(Code& code, const Server& serve, const std::function<void()>& poll)
      : guard(code.sites), serve(serve), poll(poll) {}

  template <typename Body>
  auto outside(Body body);

  const Server& serve;
  const std::function<void()>& poll;
  std::exception_ptr failure;
  uint32_t iterations = 0;
  int status = 0;
};

} // namespace tilenpu::ascendc
