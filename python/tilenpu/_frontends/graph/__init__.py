"""Whole tensor programs, with no tiling given, become `tile` kernels and a host function."""

from tilenpu._driver import Step
from tilenpu._frontends.graph.convert import ConvertGraphToTile
from tilenpu._frontends.graph.fuse import Fuse
from tilenpu._frontends.graph.normalize import Normalize
from tilenpu._frontends.graph.reuse import ReuseBuffers
from tilenpu._frontends.linalg.hfusion import ConvertHFusionToUpstream


def graph_to_tile() -> list[Step]:
    return [ConvertHFusionToUpstream(), Normalize(), Fuse(), ConvertGraphToTile(), ReuseBuffers()]
