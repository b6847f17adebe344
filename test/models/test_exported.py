"""Programs of torch.export."""

import subprocess

import pytest
import torch

import tilenpu


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.linear, self.norm = torch.nn.Linear(8, 4), torch.nn.BatchNorm1d(4)

    def forward(self, x, shift, scale=2):
        return self.norm(self.linear(x)).relu() * scale + shift


X, SHIFT = torch.arange(24.0).reshape(3, 8) / 9, torch.ones(4)


def test_it_compiles_saves_and_takes_names(tmp_path):
    net = Net().eval()
    tilenpu.compile(torch.export.export(net, (X, SHIFT, 3))).save(tmp_path / "net.tnpu")
    with tilenpu.device(check=True):
        y = tilenpu.load(tmp_path / "net.tnpu")(shift=SHIFT, x=X)
    torch.testing.assert_close(y, net(X, SHIFT, 3))


def test_a_dynamic_batch():
    net, shapes = Net().eval(), ({0: torch.export.Dim("batch")}, None)
    program = tilenpu.compile(torch.export.export(net, (X, SHIFT), dynamic_shapes=shapes))
    torch.testing.assert_close(program(X[:2], SHIFT), net(X[:2], SHIFT))


def test_the_command_reads_a_saved_one(tmp_path):
    net, path = Net().eval(), tmp_path / "net.pt2"
    torch.export.save(torch.export.export(net, (X, SHIFT)), path)
    subprocess.run(["tilenpu-compile", "net.pt2"], cwd=tmp_path, check=True)
    torch.testing.assert_close(tilenpu.load(tmp_path / "net.tnpu")(X, SHIFT), net(X, SHIFT))
    path.write_bytes(path.read_bytes()[:999])
    with pytest.raises(tilenpu.CompileError, match=r"net\.pt2 is not a file of torch\.export"):
        tilenpu.compile(path)


def test_one_that_writes_to_a_buffer_is_refused():
    with pytest.raises(tilenpu.CompileError, match=r"writes to 'norm\."):
        tilenpu.compile(torch.export.export(Net().train(), (X, SHIFT)))
