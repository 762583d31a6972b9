"""A user's script that runs three studies, with a model that only its `__main__` knows."""

import os
import sys

import pandas as pd
import ray
import torch

import mce

WIDTH = 8


def build(inputs, classes):
    layers = torch.nn.Linear(inputs, WIDTH), torch.nn.ReLU(), torch.nn.Linear(WIDTH, classes)
    return torch.nn.Sequential(*layers)


def study(name, **options):
    result = mce.ablate(
        sys.argv[1], task="table", method="none", model=build, preset="smoke", seeds=1, out=name,
        **options,
    )  # fmt: skip
    assert set(result.results["status"]) == {"ok"}
    return result.results["value"]


first = study("first")
assert not ray.is_initialized()
torch.set_num_threads(2)
environment, random_state = dict(os.environ), torch.get_rng_state()
pd.testing.assert_series_equal(study("second"), first)
assert dict(os.environ) == environment
assert torch.get_num_threads() == 2
assert torch.equal(torch.get_rng_state(), random_state)

ray.init("local", num_cpus=2, include_dashboard=False)
kept = ray.put("the user's own")
pd.testing.assert_series_equal(study("third"), first)
assert ray.get(ray.remote(lambda text: text.upper()).remote(kept)) == "THE USER'S OWN"
