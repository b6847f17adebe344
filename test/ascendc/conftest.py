import pytest

import tilenpu

HEADING = """\
#include "kernel_operator.h"
using namespace AscendC;
template <typename T>
GlobalTensor<T> gm(__gm__ void* address) {
  GlobalTensor<T> tensor;
  tensor.SetGlobalBuffer(static_cast<__gm__ T*>(address));
  return tensor;
}
template <typename T>
LocalTensor<T> ub(uint32_t kibibyte, uint32_t count = 8192 / sizeof(T)) {
  return {TPosition::VECCALC, kibibyte * 1024, count};
}
template <HardEvent Event>
void order() {
  SetFlag<Event>(EVENT_ID0);
  WaitFlag<Event>(EVENT_ID0);
}
"""


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    """Compiles Ascend C, after a few helpers."""

    def build(text, **options):
        path = tmp_path_factory.mktemp("ascendc") / "kernel.asc"
        path.write_text(HEADING + text)
        return tilenpu.compile(path, **options)

    return build


@pytest.fixture
def checked():
    with tilenpu.device("Ascend910B1", check=True) as device:
        yield device
