#include "isa/origin.h"

#include "ops/library.h"

#include <stdexcept>

namespace tilenpu::isa {

Form::Form(const Operation& found, Pipe pipe, std::initializer_list<Role> roles)
    : operation(found), pipe(pipe), roles(roles) {
  static std::atomic<int> count;
  if ((id = count++) >= kLimit)
    throw std::logic_error("there are more forms of instructions than Form::kLimit");
  // An instruction checks its own addresses, and its records may start anywhere in its operands.
  operation.startsAnywhere = true;
}

Form::Form(const char* name, Pipe pipe, std::initializer_list<Role> roles)
    : Form(findOperation(name), pipe, roles) {
  operation.shape = nullptr;
}

Form::Form(const Form& other, const char* name) : Form(other.operation, other.pipe, {}) {
  roles = other.roles;
  operation.name = name;
}

const Site& Origin::add(const Form& form) const {
  std::lock_guard lock(mutex);
  if (const Site* known = byForm[form.id])
    return *known;
  Site& added = sites.emplace_back();
  added.index = site.index;
  added.name = site.name;
  added.pipe = form.pipe;
  added.control = form.operation.control;
  added.operation = &form.operation;
  added.parameters = form.facts;
  added.isOfChip = true;
  for (Role role : form.roles) {
    added.operands.push_back({role, Type::U8, Space::Immediate, {}});
    ++(writes(role) ? added.outputs : added.inputs);
  }
  byForm[form.id].store(&added, std::memory_order_release);
  return added;
}

} // namespace tilenpu::isa
