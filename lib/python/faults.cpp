#include "python/faults.h"

#include "machine/instruction.h"

#include <nanobind/stl/string.h>

namespace nb = nanobind;

namespace tilenpu {

static nb::object indexOf(const Site* site, Place place) {
  if (place.source >= 0)
    return nb::make_tuple(place.source, place.site);
  return site ? nb::cast(site->index) : nb::none();
}

nb::tuple toPython(const Fault& fault) {
  constexpr const char* kinds[] = {"out-of-bounds", "deadlock",   "assertion",  "race",
                                   "uninitialized", "misaligned", "flag-misuse"};
  nb::list notes;
  for (const Note& note : fault.notes)
    notes.append(nb::make_tuple(indexOf(note.site, note.place), note.message));
  return nb::make_tuple(kinds[static_cast<int>(fault.kind)], fault.message,
                        indexOf(fault.site, fault.place), fault.core, fault.block, notes);
}

void raiseIfInterrupted() {
  nb::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0)
    throw nb::python_error();
}

} // namespace tilenpu
