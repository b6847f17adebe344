// Turns one instruction of the chip into records, and checks its limits.
#pragma once

#include "isa/isa.h"
#include "isa/origin.h"
#include "machine/core.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace tilenpu::isa {

/// A set of element types.
template <Type... Members>
constexpr uint32_t kTypes = ((1u << static_cast<int>(Members)) | ...);

constexpr uint32_t kFloats = kTypes<Type::F16, Type::F32>;
constexpr uint32_t kOf8Bits = kTypes<Type::I8, Type::U8>;
constexpr uint32_t kOf16Bits = kTypes<Type::I16, Type::U16, Type::F16, Type::BF16>;
constexpr uint32_t kOf32Bits = kTypes<Type::I32, Type::U32, Type::F32>;

inline Pointer inUB(int64_t address) { return {Space::UB, address}; }
inline Pointer inL1(int64_t address) { return {Space::L1, address}; }

/// An operand that starts `offset` elements after `start`. Its strides count elements.
Operand operandAt(Pointer start, Type type, std::initializer_list<Axis> axes, int64_t offset = 0);
Operand immediate(Scalar value, Type type);

/// Reports an operand that runs past the tensors that the state lists.
void requireInsideTensor(const Operand& operand);

/// An operand is a strided view, but a mask or padding can make an instruction touch other shapes.
/// It is then several records, which the checker and the timing model take as one instruction.
class Emitter {
public:
  explicit Emitter(const char* mnemonic) : core(Core::current()), mnemonic(mnemonic) {}

  /// Issues a record. The form gives the operands their roles.
  void emit(const Form& form, std::span<const Operand> operands,
            std::initializer_list<int64_t> parameters = {});
  void emit(const Form& form, std::initializer_list<Operand> operands,
            std::initializer_list<int64_t> parameters = {}) {
    emit(form, std::span(operands.begin(), operands.size()), parameters);
  }

  void requireRange(const char* what, int64_t value, int64_t lowest, int64_t highest) const {
    if (value < lowest || value > highest) [[unlikely]]
      refuse(text(what, " of ", value, ", but the chip takes ", lowest, " to ", highest));
  }
  void requireAligned(Pointer pointer, int64_t alignment = kBlock) const {
    if (pointer.address & (alignment - 1)) [[unlikely]]
      throwMisaligned(pointer, alignment);
  }
  void requireType(Type type, uint32_t types) const {
    if (!(types >> static_cast<int>(type) & 1)) [[unlikely]]
      refuse("an element type that it does not take");
  }
  /// Throws a Fault that says that the instruction was issued with `what`.
  [[noreturn]] void refuse(const std::string& what, FaultKind kind = FaultKind::OutOfBounds) const;

  Core& core;
  int64_t repeats = 1;        ///< What it is charged for: repeats of the vector unit, or fractals.
  int64_t wanted = kAllLanes; ///< As in Instruction.

private:
  Operand withWantedLanes(Operand input) const;
  [[noreturn]] void throwMisaligned(Pointer pointer, int64_t alignment) const;

  const char* mnemonic;
  bool hasEmitted = false;
};

} // namespace tilenpu::isa
