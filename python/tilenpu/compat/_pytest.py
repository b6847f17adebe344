"""The pytest plugin: TILENPU_COMPAT=npu or cuda enables that mode before any conftest.py loads."""

import os

import pytest

from tilenpu.compat import enable


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests() -> None:
    if mode := os.environ.get("TILENPU_COMPAT"):
        try:
            enable(mode)
        except ValueError as error:
            raise pytest.UsageError(f"TILENPU_COMPAT: {error}") from None
