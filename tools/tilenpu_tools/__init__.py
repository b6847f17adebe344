"""The commands: one thin module each."""

from tilenpu_tools._startup import import_bindings

import_bindings()
