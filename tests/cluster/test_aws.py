"""`ray up`'s AWS steps against moto on loopback, with its IAM checks on."""

import json
import sys
import urllib.request

import boto3
import pytest
import yaml
from botocore.exceptions import ClientError

from tests.processes import ROOT, Program, free_port, run

pytestmark = pytest.mark.cluster
REGION, BUCKET = "us-west-2", "our-studies"
# Each is a process of its own, because Ray and pyarrow keep the first credentials that they see.
RAY_UP = """
import json, sys, yaml
from ray.autoscaler._private import commands, providers
config = commands._bootstrap_config(yaml.safe_load(open(sys.argv[1])), no_config_cache=True)
json.dump(config, open(sys.argv[2], "w"))
head = config["available_node_types"]["head"]["node_config"] | config["head_node"]
provider = providers._get_node_provider(config["provider"], config["cluster_name"])
provider.create_node(head, {"ray-node-type": "head"}, 1)
"""
AUTOSCALER = """
import json, sys
from ray.autoscaler._private import providers
config = json.load(open(sys.argv[1]))
provider = providers._get_node_provider(config["provider"], config["cluster_name"])
tags = {"ray-node-type": "worker"}
for _ in range(2):
    provider.create_node(config["available_node_types"]["gpu_worker"]["node_config"], tags, 1)
first, second = provider.non_terminated_nodes(tags)
provider.set_node_tags(first, {"ray-node-status": "up-to-date"})
provider.terminate_nodes([second])
"""


class Aws:
    def __init__(self, url):
        self.url = url
        self.admin = {"AWS_ACCESS_KEY_ID": "admin", "AWS_SECRET_ACCESS_KEY": "admin"}

    def client(self, service, keys=None):
        named = {name.lower(): value for name, value in (keys or self.admin).items()}
        return boto3.client(service, region_name=REGION, endpoint_url=self.url, **named)

    def python(self, code, *args, keys, **options):
        env = {"AWS_ENDPOINT_URL": self.url, **keys}
        return run(sys.executable, "-c", code, *args, **env, **options)

    def keys_of(self, profile):
        """What an instance with this profile would get."""
        found = self.client("iam").get_instance_profile(InstanceProfileName=profile)
        (role,) = found["InstanceProfile"]["Roles"]
        given = self.client("sts").assume_role(RoleArn=role["Arn"], RoleSessionName="instance")
        return {
            "AWS_ACCESS_KEY_ID": given["Credentials"]["AccessKeyId"],
            "AWS_SECRET_ACCESS_KEY": given["Credentials"]["SecretAccessKey"],
            "AWS_SESSION_TOKEN": given["Credentials"]["SessionToken"],
        }

    def check_permissions(self, on):
        unchecked_calls = b"0" if on else b"inf"
        request = urllib.request.Request(f"{self.url}/moto-api/reset-auth", unchecked_calls)
        request.add_header("Content-Type", "text/plain")
        urllib.request.urlopen(request).close()


@pytest.fixture(scope="module")
def aws():
    """An account in which the documented `aws cloudformation deploy` has been run."""
    port = free_port()
    with Program(sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port) as server:
        server.until(lambda: "Running on" in server.output)
        account = Aws(f"http://127.0.0.1:{port}")
        where = {"LocationConstraint": REGION}
        account.client("s3").create_bucket(Bucket=BUCKET, CreateBucketConfiguration=where)
        account.client("cloudformation").create_stack(
            StackName="mce",
            TemplateBody=(ROOT / "cluster/aws-roles.yaml").read_text(),
            Parameters=[{"ParameterKey": "Bucket", "ParameterValue": BUCKET}],
            Capabilities=["CAPABILITY_NAMED_IAM"],
        )
        account.head, account.worker = map(account.keys_of, ("mce-head", "mce-worker"))
        yield account


@pytest.fixture
def checked(aws):
    yield aws.check_permissions
    aws.check_permissions(False)


def test_the_template_passes_cloudformations_linter():
    run(sys.executable, "-c", "from cfnlint.runner import main; main()", "cluster/aws-roles.yaml")


def test_the_head_is_created_and_its_role_starts_and_ends_spot_workers(aws, checked, tmp_path):
    image = aws.client("ec2").describe_images(Owners=["amazon"])["Images"][0]["ImageId"]
    text = (ROOT / "cluster/aws.yaml").read_text().replace("ami-CHANGE_ME", image)
    (tmp_path / "aws.yaml").write_text(text.replace("CHANGE_ME", BUCKET))
    on_the_head = tmp_path / "bootstrapped.json"
    aws.python(RAY_UP, tmp_path / "aws.yaml", on_the_head, keys=aws.admin, HOME=tmp_path)

    checked(True)
    refused = aws.python(AUTOSCALER, on_the_head, keys=aws.worker, status=1)
    assert "not authorized" in refused or "UnauthorizedOperation" in refused
    aws.python(AUTOSCALER, on_the_head, keys=aws.head)
    checked(False)

    reservations = aws.client("ec2").describe_instances()["Reservations"]
    found = [
        (
            node["InstanceType"],
            node.get("IamInstanceProfile", {}).get("Arn", "").rpartition("/")[2],
            node.get("InstanceLifecycle"),
            node["State"]["Name"],
        )
        for reservation in reservations
        for node in reservation["Instances"]
    ]
    assert sorted(found) == [
        ("g5.2xlarge", "", "spot", "terminated"),  # its profile went with it
        ("g5.2xlarge", "mce-worker", "spot", "running"),
        ("m6i.2xlarge", "mce-head", None, "running"),
    ]


def test_the_head_may_pass_the_role_that_the_file_gives_its_workers(aws):
    """moto does not ask for this when it starts an instance, as EC2 does. Its evaluator can."""
    from moto.iam.access_control import IAMPolicy, PermissionResult

    iam = aws.client("iam")
    nodes = yaml.safe_load((ROOT / "cluster/aws.yaml").read_text())["available_node_types"]
    roles = {}
    for name, node in nodes.items():
        profile = node["node_config"]["IamInstanceProfile"]["Name"]
        found = iam.get_instance_profile(InstanceProfileName=profile)
        (roles[name],) = found["InstanceProfile"]["Roles"]
    may_pass = []
    attached = iam.list_attached_role_policies(RoleName=roles["head"]["RoleName"])
    for found in attached["AttachedPolicies"]:
        version = iam.get_policy_version(PolicyArn=found["PolicyArn"], VersionId="v1")
        policy = IAMPolicy(json.dumps(version["PolicyVersion"]["Document"]))
        for name, role in roles.items():
            if (
                policy.is_action_permitted("iam:PassRole", role["Arn"])
                == PermissionResult.PERMITTED
            ):
                may_pass.append(name)
    assert may_pass == ["gpu_worker"]


def test_both_roles_use_the_bucket_and_no_other(aws, checked):
    where = {"LocationConstraint": REGION}
    aws.client("s3").create_bucket(Bucket="another", CreateBucketConfiguration=where)
    checked(True)
    for keys in (aws.head, aws.worker):
        s3, file = aws.client("s3", keys), {"Key": "mce/store/format.json"}
        s3.put_object(Bucket=BUCKET, **file, Body=b"{}")
        assert s3.get_object(Bucket=BUCKET, **file)["Body"].read() == b"{}"
        assert s3.list_objects_v2(Bucket=BUCKET)["KeyCount"] == 1
        s3.delete_object(Bucket=BUCKET, **file)
        with pytest.raises(ClientError, match="AccessDenied"):
            s3.put_object(Bucket="another", **file, Body=b"{}")
