import gzip
import os
import re
import shutil
import subprocess
import sys

import jsonschema
import pytest
import yaml
from botocore import session
from botocore.validate import validate_parameters
from ray.autoscaler._private.util import prepare_config, validate_config

from tests.processes import ROOT

LAUNCHERS = ["aws", "gcp", "on-premises"]
RAYJOB_CRD = ROOT.parent / "shared/data/kuberay/ray.io_rayjobs.yaml.gz"


def load(name):
    return yaml.safe_load((ROOT / "cluster" / f"{name}.yaml").read_text())


@pytest.mark.parametrize("name", LAUNCHERS)
def test_launcher_files_pass_rays_schema_and_take_none_of_its_risky_defaults(name):
    config = prepare_config(load(name))
    validate_config(config)
    with pytest.raises(jsonschema.ValidationError):
        validate_config({**config, "idle_timeout": 5})
    assert "ray-wheels" not in str(config) and "0.0.0.0" not in str(config)
    start = config["head_start_ray_commands"][-1]
    assert "--dashboard-host=127.0.0.1" in start and config["auth_mode"] == "token"
    assert "MCE_OUT_ROOT=" in start and "${WANDB_API_KEY" in start
    for node in ("head", "worker"):
        assert "cluster/setup.sh" in config[f"{node}_setup_commands"][0]


def test_the_aws_nodes_pass_the_ec2_schema():
    """Ray's schema does not look inside node_config."""
    shape = session.Session().get_service_model("ec2").operation_model("RunInstances").input_shape
    for node in load("aws")["available_node_types"].values():
        validate_parameters({**node["node_config"], "MinCount": 1, "MaxCount": 1}, shape)


def test_every_file_installs_the_pinned_versions():
    for name in ("setup.sh", "Dockerfile"):
        assert "bash cluster/install.sh" in (ROOT / "cluster" / name).read_text()
    assert re.search(
        r"uv. pip install .*-c constraints.txt", (ROOT / "cluster/install.sh").read_text()
    )
    version = load("kuberay")["spec"]["rayClusterSpec"]["rayVersion"]
    assert f"ray=={version}" in (ROOT / "constraints.txt").read_text().split()


def forbid_unknown_keys(schema):
    if isinstance(schema, dict):
        for value in schema.values():
            forbid_unknown_keys(value)
        if schema.get("type") == "object" and "properties" in schema:
            schema.setdefault("additionalProperties", False)


@pytest.mark.skipif(not RAYJOB_CRD.exists(), reason="needs KubeRay's RayJob definition")
def test_the_rayjob_passes_kuberays_schema():
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    versions = yaml.load(gzip.decompress(RAYJOB_CRD.read_bytes()), loader)["spec"]["versions"]
    schema = next(v for v in versions if v["name"] == "v1")["schema"]["openAPIV3Schema"]
    forbid_unknown_keys(schema)
    job, validator = load("kuberay"), jsonschema.Draft4Validator(schema)
    validator.validate(job)
    job["spec"]["rayClusterSpec"]["workerGroupSpecs"][0]["maxReplica"] = 1
    assert not validator.is_valid(job)


@pytest.mark.skipif(not shutil.which("flock"), reason="needs flock")
def test_setup_leaves_uvs_lock_free_and_installs_once(tmp_path):
    """uv would wait five minutes for the environment's .lock."""
    for name in ("cluster", "mce"):
        (tmp_path / name).mkdir()
    for name in ("cluster/setup.sh", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path / name)
    (tmp_path / "cluster/install.sh").write_text('flock --nonblock "$1/.lock" echo installed')
    command = ["bash", tmp_path / "cluster/setup.sh"]
    env = os.environ | {"HOME": str(tmp_path), "PYTHON": sys.executable}
    said = [subprocess.check_output(command, env=env, text=True) for _ in range(2)]
    assert said == ["installed\n", ""]
