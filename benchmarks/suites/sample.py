"""A pytest plugin that runs a seeded sample of another project's suite, and counts the outcomes.

    PYTHONPATH=/path/to/tilenpu/benchmarks/suites pytest -p sample --sample 60 FILE ...

It draws files first and then a case of each in turn, so that a file with thousands of shapes does
not crowd out the others. Cases that skip themselves are replaced.
"""

import gc
import random
import signal
import sys
from collections import defaultdict
from itertools import zip_longest
from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption("--sample", type=int, default=60, help="how many cases to run")
    parser.addoption("--sample-seed", type=int, default=0)
    parser.addoption("--sample-files", type=int, help="import only so many of the files given")
    parser.addoption("--sample-seconds", type=float, default=30, help="of CPU, for each case")


def pytest_configure(config):
    config.pluginmanager.register(Sample(config))


class Sample:
    def __init__(self, config):
        self.options, self.ran = config.option, 0
        self.random = random.Random(self.options.sample_seed)
        if self.options.sample_files:
            files = sorted(config.args, key=Path)
            config.args[:] = self.random.sample(files, min(self.options.sample_files, len(files)))

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items):
        by_file = defaultdict(list)
        for item in self.random.sample(items, len(items)):
            by_file[item.path].append(item)
        files = self.random.sample(sorted(by_file), len(by_file))
        rounds = zip_longest(*(by_file[file] for file in files))
        items[:] = [item for each in rounds for item in each if item]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self):
        def expire(*_):
            pytest.fail(f"no result in {self.options.sample_seconds:g} CPU seconds", pytrace=False)

        signal.signal(signal.SIGPROF, expire)
        signal.setitimer(signal.ITIMER_PROF, self.options.sample_seconds, 1)
        try:
            return (yield)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)

    def pytest_runtest_teardown(self):
        """Spares the next case a default device that this one set, and the tensors of a failure."""
        if torch := sys.modules.get("torch"):
            torch.set_default_device(None)
        if getattr(sys, "last_value", None):
            sys.last_value = sys.last_traceback = sys.last_exc = None
            gc.collect()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item):
        report = yield
        self.ran += report.failed or (report.when == "call" and report.passed)
        if self.ran >= self.options.sample:
            item.session.shouldstop = "the sample is complete"
        return report
