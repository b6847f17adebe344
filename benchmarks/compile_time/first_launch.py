"""Prints the seconds that this process's first launch takes, for a target and maybe a mode."""

import sys
import time

import numpy as np

import tilenpu
from tilenpu._corpus.kernels import attention


def main(target: str, compile_mode: str | None = None) -> None:
    arrays = [np.ones((2, 256, 64), np.float16) for _ in range(4)]
    start = time.perf_counter()
    with tilenpu.device(target):
        attention[4, 2](*map(tilenpu.asarray, arrays), 256, 64, 64, compile_mode=compile_mode)
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main(*sys.argv[1:])
