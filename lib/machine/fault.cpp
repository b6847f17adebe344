#include "machine/fault.h"

namespace tilenpu {

void append(std::string& text, std::string_view part) { text += part; }
void append(std::string& text, int64_t part) { text += std::to_string(part); }

} // namespace tilenpu
