"""A pytest plugin for suites of plain scripts: each file is a case, which passes if it ends."""

import runpy

import pytest


@pytest.hookimpl(tryfirst=True)
def pytest_pycollect_makemodule(module_path, parent):
    return Script.from_parent(parent, path=module_path)


class Script(pytest.File):
    def collect(self):
        yield Run.from_parent(self, name="run")


class Run(pytest.Item):
    def runtest(self):
        runpy.run_path(str(self.path), run_name="__main__")
