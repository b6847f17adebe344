"""Rank 1 waits for a signal from rank 0. The arguments are the rank and the node's file."""

import sys

import numpy as np
import triton

import tilenpu.language as dl
from tilenpu._node import symmetric_zeros
from tilenpu._simulator.node.members import join_as_process
from tilenpu._simulator.node.segment import Segment


@triton.jit
def hand_over(signal):
    if dl.rank():
        dl.wait(signal, 1)
    else:
        dl.notify(signal, 1)


member = join_as_process(Segment(2, sys.argv[2]), int(sys.argv[1]))
hand_over[(1,)](symmetric_zeros(member, 1, np.int64))
