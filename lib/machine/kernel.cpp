#include "machine/kernel.h"

#include <algorithm>

#include "ops/library.h"

#include <stdexcept>

namespace tilenpu {

bool Kernel::drawsTickets() const {
  return std::ranges::any_of(sites, [](const Site& site) {
    return site.control == Control::Ticket && Ticket(site.parameters.at(0)) != Ticket::None;
  });
}

int Kernel::addSite(std::string name, const std::string& operation, Pipe pipe,
                    std::vector<OperandSite> operands, std::vector<int64_t> parameters,
                    std::string text) {
  if (operands.size() > kMaxOperands || parameters.size() > kMaxParameters)
    throw std::invalid_argument("it has too many operands");
  int inputs = 0;
  int outputs = 0;
  for (const OperandSite& operand : operands) {
    if (operand.words.size() > 3 + 2 * kMaxRank)
      throw std::invalid_argument("its rank is above " + std::to_string(kMaxRank));
    if (operand.role != Role::Scratch)
      ++(writes(operand.role) ? outputs : inputs);
  }
  int index = static_cast<int>(sites.size());
  const Operation& found = findOperation(operation);
  Site& site = sites.emplace_back(Site{index, pipe, found.control, inputs, outputs, &found, nullptr,
                                       std::move(parameters), std::move(operands), std::move(name),
                                       std::move(text)});
  // Those of scalar accesses and of the ops inside functions are never decoded.
  if (found.execute || found.control != Control::None)
    site.precompute();
  siteTable.push_back(&site);
  return index;
}

int Kernel::addCall(std::string name, std::shared_ptr<const Function> function,
                    std::vector<int64_t> arguments) {
  Site& site = sites[addSite(std::move(name), "call", Pipe::V, {}, {}, "")];
  site.parameters = std::move(arguments);
  site.function = functions.emplace_back(std::move(function)).get();
  return site.index;
}

} // namespace tilenpu
