"""How near each operator of `tilenpu.ops` is to the limit, and to the vendor's."""
