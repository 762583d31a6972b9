"""Real Tune, with trials that end sooner than a worker starts."""

import os
import time
from unittest import mock

import pytest

from mce.engine.session import ray_session

pytestmark = [pytest.mark.ray, pytest.mark.slow]


def test_a_worker_that_is_slow_to_start_still_gets_its_turn(tmp_path):
    with mock.patch.dict(os.environ), ray_session():
        import ray
        from ray import tune

        from mce.engine.handover import Handover

        class Short(tune.Trainable):
            def setup(self, config):
                try:
                    (tmp_path / "first").mkdir()
                except FileExistsError:
                    time.sleep(5)

            def reset_config(self, config):
                return True

            def step(self):
                (tmp_path / f"{os.getpid()}.worker").touch()
                time.sleep(0.2)
                return {"done": True}

        class UntilBothWork(tune.Stopper):
            def __call__(self, trial_id, result):
                return False

            def stop_all(self):
                return len(list(tmp_path.glob("*.worker"))) > 1

        options = {"num_samples": 200, "max_concurrent_trials": 3, "reuse_actors": True}
        tune.Tuner(
            tune.with_resources(Short, {"cpu": ray.cluster_resources()["CPU"] // 2}),
            tune_config=tune.TuneConfig(scheduler=Handover(lambda: 2), **options),
            run_config=tune.RunConfig(
                storage_path=str(tmp_path),
                stop=UntilBothWork(),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                verbose=0,
            ),
        ).fit()
    assert len(list(tmp_path.glob("*.worker"))) > 1
