import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import triton
import triton.language as tl
from numpy.testing import assert_array_equal

import tilenpu

SIZE = 1 << 16


@triton.jit
def double(x, y, BLOCK: tl.constexpr, FAULT: tl.constexpr = 0):
    tl.static_assert(FAULT != 1, "not this one")
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    result = tl.load(x + at) * (3 if FAULT == 2 else 2)
    tl.store(y + (tl.arange(0, BLOCK) if FAULT == 3 else at), result)


def grid(config):
    return (SIZE // config["BLOCK"],)


class Counting(ThreadPoolExecutor):
    submitted = 0

    def submit(self, *args):
        self.submitted += 1
        return super().submit(*args)


@pytest.fixture
def args():
    return [tilenpu.asarray(a) for a in (np.arange(SIZE, dtype="f"), np.zeros(SIZE, "f"))]


@pytest.fixture
def executor():
    with Counting(1) as executor:
        yield executor


def simulated_time(args, config):
    with tilenpu.device(timing=True) as device:
        double[grid](*args, **config)
    return device.launches[0].microseconds


def test_local_processes_find_what_the_timing_model_prefers(args):
    tuning = tilenpu.tune(double, grid, args, {"BLOCK": [16, 2048]}, workers=1)
    assert not args[1].any()
    assert tuning.best == {"BLOCK": 2048}
    for trial in tuning.trials:
        assert trial.microseconds == simulated_time(args, trial.config)


def test_says_why_candidates_are_rejected(args, executor):
    space = {"BLOCK": [2048], "FAULT": [0, 1, 2, 3]}
    tuning = tilenpu.tune(double, grid, args, space, executor=executor)
    reasons = {trial.config["FAULT"]: trial.reason for trial in tuning.trials}
    assert reasons[0] is None
    assert "not this one" in reasons[1]
    assert reasons[2] == (
        "wrong values: 65535 of 65536 in argument 1; at (1,) there is 3.0, not 2.0"
    )
    assert "race" in reasons[3]
    assert "test_tune.py" in reasons[3]


def test_expected_values_overrule_the_first_candidate(args, executor):
    space, expected = {"BLOCK": [2048], "FAULT": [2, 0]}, {1: 2 * args[0]}
    tuning = tilenpu.tune(double, grid, args, space, expected=expected, executor=executor)
    assert tuning.best["FAULT"] == 0
    tuning = tilenpu.tune(double, grid, args, space, expected={1: args[0]}, executor=executor)
    with pytest.raises(ValueError, match="every candidate was rejected"):
        _ = tuning.best


def test_resumes_and_measures_nothing_twice(args, executor, tmp_path):
    space = {"BLOCK": [16, 2048], "FAULT": [0, 2]}
    settings = {"expected": {1: 2 * args[0]}, "storage": tmp_path / "log", "executor": executor}
    first = tilenpu.tune(double, grid, args, space, trials=3, **settings)
    assert executor.submitted == 3
    second = tilenpu.tune(double, grid, args, space, **settings)
    assert executor.submitted == len(second.trials) == 4
    assert all(trial in second.trials for trial in first.trials)


def test_a_resumed_search_still_rejects_wrong_values(args, executor, tmp_path):
    space = {"BLOCK": [2048], "FAULT": [0, 2]}
    for trials in (1, 2):
        tuning = tilenpu.tune(
            double, grid, args, space, trials=trials, storage=tmp_path / "log", executor=executor
        )
    assert tuning.trials[1].reason.startswith("wrong values")


def test_stored_results_still_open(args, executor, tmp_path):
    stored = shutil.copy(Path(__file__).parent / "Inputs/double.tuning", tmp_path)
    space = {"BLOCK": [16, 2048], "FAULT": [0, 2]}
    tuning = tilenpu.tune(double, grid, args, space, storage=stored, executor=executor)
    assert executor.submitted == 0
    assert tuning.best == {"BLOCK": 2048, "FAULT": 0}
    assert [trial.reason is None for trial in tuning.trials] == [True, True, False, False]


def test_leaves_another_file_alone(args, tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text("mine")
    with pytest.raises(ValueError, match="not a file of tuning results"):
        tilenpu.tune(double, grid, args, {"BLOCK": [16]}, storage=notes)
    assert notes.read_text() == "mine"


def test_views_of_one_array_stay_views(executor):
    both = tilenpu.asarray(np.arange(2 * SIZE, dtype="f"))
    x, y = both[SIZE:], both[:SIZE]
    space = {"BLOCK": [2048]}
    tuning = tilenpu.tune(double, grid, [x, y], space, expected={1: 2 * x}, executor=executor)
    assert tuning.trials[0].reason is None
    assert_array_equal(both, np.arange(2 * SIZE))


@pytest.mark.parametrize(
    ("space", "settings", "message"),
    [
        ({}, {}, "nothing to tune"),
        ({"BLOCK": 16}, {}, "must list numbers"),
        ({"BLOCK": [16, 16]}, {}, "a value twice"),
        ({"BLOCK": [16]}, {"trials": 0}, "trials must be positive"),
        ({"BLOCK": [16]}, {"expected": {2: np.zeros(1)}}, "must be an array"),
        ({"BLOCK": [16]}, {"expected": {1: np.zeros(1)}}, "has the shape"),
    ],
)
def test_bad_settings(args, space, settings, message):
    with pytest.raises(ValueError, match=message):
        tilenpu.tune(double, grid, args, space, **settings)


def test_a_dask_cluster(args):
    from distributed import Client, LocalCluster

    settings = {"n_workers": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**settings) as cluster, Client(cluster) as client:
        space = {"BLOCK": [16, 2048]}
        tuning = tilenpu.tune(double, grid, args, space, executor=client.get_executor())
    assert tuning.best == {"BLOCK": 2048}
    assert tuning.trials[0].microseconds == simulated_time(args, tuning.best)


def test_candidates_that_give_the_same_code_run_once(args, executor):
    space = {"BLOCK": [2048, 4096], "num_warps": [4, 8]}
    tuning = tilenpu.tune(double, grid, args, space, executor=executor)
    assert (len(tuning.trials), executor.submitted) == (4, 2)


def quadruple(x, scratch, FIRST, FAULT):
    out = tilenpu.asarray(np.zeros(SIZE, "f"))
    double[grid](x, scratch, BLOCK=FIRST)
    double[grid](scratch, out, BLOCK=2048, FAULT=FAULT)
    return out


def test_a_host_function_is_timed_whole_and_held_to_its_reference(args):
    space = {"FAULT": [2, 0, 3], "FIRST": [16, 2048]}
    tuning = tilenpu.tune(quadruple, args=args, space=space, reference=lambda x, _: 4 * x)
    assert not args[1].any()
    assert tuning.best == {"FAULT": 0, "FIRST": 2048}
    with tilenpu.device(timing=True) as device:
        quadruple(*args, **tuning.best)
    assert tuning.trials[0].microseconds == sum(each.microseconds for each in device.launches)
    reasons = {trial.config["FAULT"]: trial.reason for trial in tuning.trials}
    assert "in result 0; at (1,) there is 6.0, not 4.0" in reasons[2]
    assert "race" in reasons[3]


def test_a_kernels_reference_writes_its_arguments(args, executor):
    def reference(x, y):
        y[:] = 3 * x

    space = {"BLOCK": [2048], "FAULT": [0, 2]}
    tuning = tilenpu.tune(double, grid, args, space, reference=reference, executor=executor)
    assert tuning.best["FAULT"] == 2
    with pytest.raises(ValueError, match="returns no array and changes none"):
        tilenpu.tune(double, grid, args, space, reference=lambda x, y: None)
