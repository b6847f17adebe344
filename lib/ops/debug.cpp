// Printing and assertions. The site's text is the prefix, or the message.
#include "ops/debug.h"

#include "data/dense.h"
#include "machine/core.h"
#include "machine/launch.h"
#include "ops/library.h"

#include <algorithm>
#include <charconv>
#include <cinttypes>
#include <cmath>
#include <cstdio>
#include <cstdlib>

namespace tilenpu {
namespace {

template <typename... Values>
std::string formatted(const char* format, Values... values) {
  std::string result(std::snprintf(nullptr, 0, format, values...), '\0');
  std::snprintf(result.data(), result.size() + 1, format, values...);
  return result;
}

/// As Triton prints it, if that reads back as the same number. Else the shortest text that does.
template <typename Float>
std::string withAllDigits(Float value) {
  std::string usual = formatted("%f", double{value});
  if (!std::isfinite(value) || static_cast<Float>(std::strtod(usual.c_str(), nullptr)) == value)
    return usual;
  char digits[32];
  return {digits, std::to_chars(digits, std::end(digits), value).ptr};
}

/// "(i, j)" for the element at `flat` in row-major order, each padded as Triton does.
std::string indexOf(const View& view, int64_t flat, bool padded) {
  std::string indices;
  for (int axis = view.rank - 1; axis >= 0; flat /= view.axes[axis--].size) {
    int64_t size = view.axes[axis].size;
    int digits = padded ? std::to_string(size - 1).size() : 0;
    indices.insert(0, formatted("%s%*" PRId64, axis ? ", " : "", digits, flat % size));
  }
  return "(" + indices + ")";
}

/// Triton's format: a line for each element. Parameter: whether to print bits in hexadecimal.
void print(Core& core, const Instruction& instruction) {
  Launch& launch = *core.launch;
  int64_t program = instruction.program == kNoProgram ? core.block->index : instruction.program;
  std::string heading = "pid " + launch.programId(program);
  const std::string& prefix = instruction.site->text;
  std::string lines = instruction.site->inputs == 0 ? text(heading, prefix, "\n") : "";
  for (const View& view : instruction.inputs()) {
    int64_t flat = 0;
    forEachOffset(view.axes, view.rank, view.offset, [&](int64_t offset) {
      View element = View::of(view.base, view.type, {});
      element.offset = offset;
      lines += text(heading, " idx ", indexOf(view, flat++, true), prefix,
                    formatElement(element, instruction.parameters[0]), "\n");
    });
  }
  std::lock_guard lock(launch.printing);
  launch.printed[program] += lines;
}

void assertAll(Core&, const Instruction& instruction) {
  const View& view = instruction.in();
  const double* values = read<double>(view);
  const double* failed = std::find(values, values + view.count(), 0);
  if (failed == values + view.count())
    return;
  const std::string& message = instruction.site->text;
  reportFault({FaultKind::Assertion,
               text(message.empty() ? "the condition is false" : message,
                    view.rank ? " at index " + indexOf(view, failed - values, false) : "")});
}

/// An assertion is a branch.
void propagateAssert(Core&, const Instruction&, const Instruction&) {
  reportFault({FaultKind::Uninitialized, "an assertion depends on uninitialised data"});
}

const Register operations{
    {.name = "print", .execute = print, .startsAnywhere = true},
    {.name = "assert", .execute = assertAll, .propagate = propagateAssert, .startsAnywhere = true},
};

} // namespace

std::string formatElement(const View& element, bool hexadecimal) {
  if (hexadecimal) {
    View bits = element;
    bits.type = bitsOf(element.type);
    int digits = 2 * width(bits.type);
    return formatted("0x%0*" PRIx64, digits,
                     *read<uint64_t>(bits) & ~uint64_t{0} >> (64 - 4 * digits));
  }
  if (isFloat(element.type))
    return element.type == Type::F64 ? withAllDigits(*read<double>(element))
                                     : withAllDigits<float>(*read<double>(element));
  return isUnsigned(element.type) ? std::to_string(*read<uint64_t>(element))
                                  : std::to_string(*read<int64_t>(element));
}

} // namespace tilenpu
