"""The contract: more workers and micro-batches change the time, and not the method."""

import functools
import subprocess
import sys

import pytest
import torch

from tests.training.parallel import CASES, batch_norm_statistics, own_loop, train


@functools.cache
def alone(name):
    return train(CASES[name])


def distance(found, expected):
    return (found["parameters"] - expected["parameters"]).norm() / expected["parameters"].norm()


def assert_equivalent(found, expected):
    assert distance(found, expected) < 1e-4
    torch.testing.assert_close(found["predictions"], expected["predictions"], atol=1e-3, rtol=0)
    for name in ("metrics", "tiny", "nll"):
        assert found[name] == pytest.approx(expected[name], abs=1e-3)


def launch(folder, count, backend):
    command = [sys.executable, "-m", "tests.training.parallel", str(folder)]
    workers = [
        subprocess.Popen([*command, str(rank), str(count), backend]) for rank in range(count)
    ]
    try:
        assert [worker.wait(timeout=400) for worker in workers] == [0] * count
    finally:
        for worker in workers:
            worker.kill()
    return [torch.load(folder / f"{rank}.pt") for rank in range(count)]


@pytest.fixture(
    scope="module",
    params=[1, 2, pytest.param(3, marks=pytest.mark.slow)],
    ids=lambda count: f"{count} workers",
)
def ranks(request, tmp_path_factory):
    return launch(tmp_path_factory.mktemp("ranks"), request.param, "gloo")


@pytest.mark.parametrize("name", CASES)
def test_workers_reproduce_one_process(ranks, name):
    for rank in ranks:
        assert_equivalent(rank[name], alone(name))


@pytest.mark.parametrize("name", CASES)
def test_micro_batches_reproduce_the_whole_batch(name):
    assert_equivalent(train({**CASES[name], "micro_batch_size": 16}), alone(name))


def test_workers_with_micro_batches(ranks):
    assert_equivalent(ranks[0]["micro"], alone("mce"))


def test_a_solve_per_shard_would_fail_the_contract(ranks):
    assert (distance(ranks[0]["per shard"], alone("mce")) > 1e-2) == (len(ranks) > 1)


def test_the_head_under_ddp_gives_the_gradients_and_predictions_of_one_process(ranks):
    expected = own_loop()
    for rank in ranks:
        torch.testing.assert_close(rank["own loop"], expected, atol=1e-5, rtol=1e-4)


def test_workers_agree_on_batch_norm_statistics(ranks):
    assert all(torch.equal(rank["batch norm"], ranks[0]["batch norm"]) for rank in ranks)


@pytest.mark.gpu
def test_nccl_reproduces_one_process_and_synchronises_batch_norm(tmp_path):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two CUDA GPUs")
    first, _ = launch(tmp_path, 2, "nccl")
    for name in CASES:
        assert_equivalent(first[name], alone(name))
    torch.testing.assert_close(first["batch norm"], batch_norm_statistics(), atol=1e-4, rtol=0)


@pytest.mark.gpu
@pytest.mark.parametrize("name", CASES)
def test_a_gpu_reproduces_the_cpu(name):
    assert_equivalent(train({**CASES[name], "micro_batch_size": 16}, device="cuda"), alone(name))


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_mixed_precision_on_a_gpu(precision):
    assert distance(train({"precision": precision}, device="cuda"), alone("mce")) < 0.2
