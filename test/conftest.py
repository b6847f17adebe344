"""Makes `pytest` run the lit tests too, and keeps every test away from the user's settings."""

import os
import signal
import subprocess
import sys
import tempfile

import pytest

LIT_SUFFIXES = (".mlir", ".ttir", ".test")

collect_ignore_glob = ["Inputs", "*/Inputs"]


@pytest.fixture(scope="session", autouse=True)
def _private_settings(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("TILENPU_")]:
            patch.delenv(name)
        patch.setenv("TILENPU_CACHE_DIR", str(tmp_path_factory.mktemp("tilenpu-cache")))
        patch.setenv("TRITON_CACHE_DIR", str(tmp_path_factory.mktemp("triton-cache")))
        patch.setenv("TRITON_DEFAULT_BACKEND", "tilenpu")
        yield


@pytest.fixture(scope="session", autouse=True)
def _interruptible():
    """A run that was started in the background inherits an ignored SIGINT, and passes that on."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


def pytest_collect_file(parent, file_path):
    return LitFile.from_parent(parent, path=file_path) if file_path.suffix in LIT_SUFFIXES else None


class LitFile(pytest.File):
    def collect(self):
        yield LitTest.from_parent(self, name="lit")


class LitTest(pytest.Item):
    def runtest(self):
        with tempfile.TemporaryDirectory() as output:
            lit = [sys.executable, "-c", "import lit.main; lit.main.main()"]
            done = subprocess.run(
                [*lit, "--verbose", "--workers=1", f"--param=output={output}", self.path],
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
        if done.returncode != 0:
            pytest.fail(done.stdout, pytrace=False)
        if "\nUNSUPPORTED: " in done.stdout:
            pytest.skip("a feature that the test REQUIRES is missing")

    def reportinfo(self):
        return self.path, 0, self.nodeid
