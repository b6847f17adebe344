"""The pytest plugin: TILENPU_COMPAT=npu or cuda enables that mode before any conftest.py loads.

With TILENPU_CHECK=all, it fails the run if the checker has found anything.
"""

import os
import pickle
from pathlib import Path
from typing import Any

import pytest

from tilenpu._support.errors import Error
from tilenpu.compat import enable


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests() -> None:
    if (mode := os.environ.get("TILENPU_COMPAT", "")) not in ("", "off"):
        try:
            enable(mode)
        except ValueError as error:
            raise pytest.UsageError(f"TILENPU_COMPAT: {error}") from None


def pytest_configure(config: pytest.Config) -> None:
    if os.environ.get("TILENPU_CHECK") == "all":
        try:
            config.pluginmanager.register(_Faults(os.environ.get("TILENPU_REPORT")))
        except Error as error:
            raise pytest.UsageError(str(error)) from None


class _Faults:
    def __init__(self, report: str | None) -> None:
        from tilenpu._simulator import fault_reports, faults

        self._faults, self._reports = faults, fault_reports
        self._report = Path(report).absolute() if report else None
        faults.current_suppressions()  # refuses a wrong file now
        if self._report:
            fault_reports.require_writable(self._report)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if sent := getattr(node, "workeroutput", {}).get("tilenpu"):
            self._faults.add_distinct(self._faults.of_process, pickle.loads(sent))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        found = self._faults.of_process
        if hasattr(session.config, "workeroutput"):  # of xdist
            session.config.workeroutput["tilenpu"] = pickle.dumps(found)
            return
        if self._report:
            self._reports.save_report(self._report, found)
        if found and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        found = self._faults.of_process
        terminalreporter.section(self._reports.summary(found), red=bool(found))
        for fault in found:
            terminalreporter.line(str(fault))
