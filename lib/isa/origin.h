// Where the chip's instructions come from, and the sites that stand for them.
#pragma once

#include "machine/instruction.h"

#include <atomic>
#include <deque>
#include <mutex>

namespace tilenpu::isa {

/// A kind of record. Forms are made once, and last as long as the process.
struct Form {
  static constexpr int kLimit = 192;

  Form(const Operation& operation, Pipe pipe, std::initializer_list<Role> roles = {});
  /// Runs an operation of the built-in library, on operands that already have their exact shapes.
  Form(const char* operation, Pipe pipe, std::initializer_list<Role> roles = {});
  /// Does the same as `other`, and has the price of `name`.
  Form(const Form& other, const char* name);

  Operation operation;
  Pipe pipe;
  std::vector<Role> roles;
  std::vector<int64_t> facts; ///< Of a scalar access, by AccessFact.
  int id;
};

/// A site of the kernel that issues whatever instructions its code decides on. The site itself must
/// list the arguments that those write or update atomically.
class Origin {
public:
  explicit Origin(const Site& site) : site(site) {}

  /// It has the index and the name of `site`, so reports and profiles show the user's line.
  const Site& siteFor(const Form& form) const {
    const Site* known = byForm[form.id].load(std::memory_order_acquire);
    return known ? *known : add(form);
  }

  const Site& site;

private:
  const Site& add(const Form& form) const;

  mutable std::atomic<const Site*> byForm[Form::kLimit] = {};
  mutable std::deque<Site> sites;
  mutable std::mutex mutex;
};

} // namespace tilenpu::isa
