"""The report, the trace and the page, through `tilenpu-run`."""

import json
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from types import SimpleNamespace

import pytest

from tilenpu._profile.page import lifetimes
from tilenpu_tools import run

DOUBLE = Path(__file__).parents[1] / "Inputs" / "double.mlir"
MARKUP = "</script><img src=x onerror=alert(1)><!--"


@pytest.fixture
def tilenpu_run(monkeypatch, capsys, tmp_path):
    def call(*words):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", ["tilenpu-run", *map(str, words)])
        status = run.main()
        return status, *capsys.readouterr()

    return call


def test_the_report_names_pipes_bytes_and_lines(tilenpu_run):
    status, out, _ = tilenpu_run(DOUBLE, "--profile", "8xf32=arange", "8xf32")
    assert status == 0
    assert re.search(r"on Ascend910B1: an estimated [\d.]+ us \([\d,]+ cycles", out)
    assert "Bottleneck: the launch itself" in out
    assert "only 1 of the 48 vector cores" in " ".join(out.split())
    assert re.findall(r"^1 AIV +(\w+) +\d+%", out, re.MULTILINE) == ["S", "V", "MTE2", "MTE3"]
    assert "32 B loaded and 32 B stored" in out
    assert re.search(r"time\n +\d+% +MTE2 +double.mlir:\d+ .*load", out)


def test_the_report_holds_no_control_characters_of_the_source(tilenpu_run, tmp_path):
    text = DOUBLE.read_text().replace("\n", " //\x1b[2J\n").replace("@double", '@"\\1B[2J"')
    (source := tmp_path / "k.mlir").write_text(text)
    _, out, _ = tilenpu_run(source, "--profile", "8xf32", "8xf32")
    assert "?[2J on Ascend" in out
    assert "\x1b" not in out


def test_the_trace_has_a_track_for_each_pipe_and_an_arrow_for_each_flag(tilenpu_run, tmp_path):
    assert tilenpu_run(DOUBLE, "8xf32", "8xf32", "--trace", "out.json")[0] == 0
    events = json.loads((tmp_path / "out.json").read_text())["traceEvents"]
    pipes = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    starts, ends = ({e["id"]: e for e in events if e["ph"] == phase} for phase in "sf")
    arrows = [(pipes[starts[id]["tid"]], pipes[ends[id]["tid"]]) for id in starts]
    assert {("MTE2", "V"), ("V", "MTE3")} <= set(arrows)
    assert all(starts[id]["ts"] <= ends[id]["ts"] for id in starts)
    load, store = (next(e for e in events if e["name"].endswith(op)) for op in ("load", "store"))
    assert load["ts"] + load["dur"] < store["ts"]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture
def page(tilenpu_run, tmp_path):
    source = tmp_path / "<b>.mlir"
    source.write_text(DOUBLE.read_text().replace("\n", f" // {MARKUP}\n"))
    assert tilenpu_run(source, "8xf32", "8xf32", "--profile=out.html")[0] == 0
    return tmp_path / "out.html"


def test_the_page_holds_source_as_data_and_values_from_write_to_last_read(page):
    parsed = Page(page.read_text())
    assert parsed.tags.count("script") == 2
    assert not {"img", "b", "link"} & set(parsed.tags)
    (launch,) = json.loads(next(text for text in parsed.texts if text.startswith("[{")))
    assert all(text.endswith(MARKUP) for _, text, _ in launch["source"][0]["rows"])
    (core,) = launch["cores"]
    loaded, computed = core["memories"][0]["values"]
    assert loaded[:2] == [core["pipes"]["MTE2"][0][0], core["pipes"]["V"][0][1]]
    assert computed[1] == core["pipes"]["MTE3"][0][1]


def test_a_value_that_is_partly_overwritten_does_not_live_on_in_its_successor():
    def span(begin, *touch):
        return SimpleNamespace(begin=begin, end=begin + 1, site=0, touches=[("UB", *touch)])

    spans = [span(0, 0, 64, True), span(2, 0, 32, True), span(4, 32, 64, False)]
    wide, narrow = lifetimes([*spans, span(8, 0, 32, False)])["UB"]
    assert (wide[:2], narrow[:2]) == ([0, 5], [2, 9])


@pytest.mark.parametrize("flag", ["--profile=missing/out.html", "--trace=.", "--profile="])
def test_an_output_that_cannot_be_written_is_refused_before_the_run(tilenpu_run, flag):
    status, out, error = tilenpu_run(DOUBLE, "8xf32", "8xf32", flag)
    assert (status, out) == (1, "")
    assert "cannot write" in error


def test_a_script_is_profiled_across_its_own_devices_and_its_exit(tmp_path):
    (tmp_path / "script.py").write_text(f"""
import pathlib, sys, numpy, tilenpu
program = tilenpu.compile(pathlib.Path({str(DOUBLE)!r}))
for _ in range(3):
    with tilenpu.device():
        program.launch(1, numpy.zeros(8, "f"), numpy.zeros(8, "f"))
sys.exit(0)
""")
    command = [shutil.which("tilenpu-run"), tmp_path / "script.py", "--profile"]
    out = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert out.startswith("3 launches take an estimated")
    assert out.count("Bottleneck") == 1
