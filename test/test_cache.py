"""The disk cache, shared by processes that race and die."""

import signal
import subprocess
import sys

import pytest

from tilenpu._driver import cache

SIZE = 1 << 20


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TILENPU_CACHE_DIR", str(tmp_path))
    return tmp_path


def python(code):
    return subprocess.Popen([sys.executable, "-c", f"from tilenpu._driver import cache\n{code}"])


def test_racing_processes_read_only_whole_entries():
    code = """for _ in range(30):
        cache.write("key", bytes([{0}]) * {1})
        entry = cache.read("key")
        assert entry == entry[:1] * {1}"""
    writers = [python(code.format(mark, SIZE)) for mark in range(3)]
    assert [writer.wait() for writer in writers] == [0, 0, 0]


def killed_while_writing():
    """The system kills a process that writes past its limit on the size of files."""
    writer = python(
        f"""import resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, ({SIZE // 2}, {SIZE // 2}))
cache.write("key", bytes({SIZE}))"""
    )
    assert writer.wait() == -signal.SIGXFSZ


def test_a_kill_in_mid_write_leaves_the_entry_as_it_was():
    killed_while_writing()
    assert cache.read("key") is None
    cache.write("key", b"whole")
    killed_while_writing()
    assert cache.read("key") == b"whole"
