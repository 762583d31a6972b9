"""What stands in for Kubernetes and the KubeRay operator. The autoscaler is Ray's real one.

The operator's part follows its source, ray-operator/controllers/ray/common/pod.go.
"""

import itertools
import json
import secrets
import shutil
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import yaml

from tests.cluster.cloud import IDLE_SECONDS
from tests.cluster.namespaces import BRIDGE
from tests.processes import ROOT, run

NAME, NAMESPACE, PORT = "mce-sweep-w-abcde", "research", 6443


def ray_cluster():
    """The RayCluster that the operator makes of cluster/kuberay.yaml."""
    job = yaml.safe_load((ROOT / "cluster/kuberay.yaml").read_text())
    metadata = {"name": NAME, "namespace": NAMESPACE, "resourceVersion": "1"}
    return {"metadata": metadata, "spec": job["spec"]["rayClusterSpec"]}


class Operator:
    """Keeps as many worker pods as the RayCluster asks for."""

    def __init__(self, cloud):
        self.cloud, self.resource, self.token = cloud, ray_cluster(), secrets.token_hex(16)
        self.resource["spec"]["autoscalerOptions"]["idleTimeoutSeconds"] = IDLE_SECONDS
        (self.group,) = self.resource["spec"]["workerGroupSpecs"]
        self.unplaced, self._numbers, self._lock = [], itertools.count(1), threading.Lock()

    def start_head(self):
        self.head = self.cloud.boot("head")
        account = self.head.path("/run/secrets/kubernetes.io/serviceaccount")
        account.mkdir(parents=True)
        (account / "namespace").write_text(NAMESPACE)
        (account / "token").write_text(self.token)
        shutil.copy(self.cloud.folder / "api.crt", account / "ca.crt")
        shutil.copytree(ROOT / "studies", self.head.home / "studies")
        flags = "--head --no-monitor --dashboard-host=0.0.0.0 --metrics-export-port=8080"
        self.env = self._start(
            self.head, "headgroup", self.resource["spec"]["headGroupSpec"], flags
        )
        sidecar = f"ray kuberay-autoscaler --cluster-name {NAME} --cluster-namespace {NAMESPACE}"
        self.head.start(sidecar, RAY_HEAD_POD_NAME="head", **self.env)

    def _start(self, machine, group_name, group, flags):
        (container,) = group["template"]["spec"]["containers"]
        limits = container["resources"]["limits"]
        from_limits = {"num-cpus": limits.get("cpu"), "num-gpus": limits.get("nvidia.com/gpu")}
        for name, value in (from_limits | group["rayStartParams"]).items():
            if value is not None:
                flags += f" --{name}={value}"
        env = {item["name"]: item["value"] for item in container["env"] if "value" in item}
        # Here the volume is a folder of the test's.
        env = {name: v.replace("/shared", f"{self.cloud.folder}/shared") for name, v in env.items()}
        env.update(
            RAY_CLUSTER_NAME=NAME,
            RAY_CLOUD_INSTANCE_ID=machine.name,
            RAY_NODE_TYPE_NAME=group_name,
            RAY_enable_autoscaler_v2="true",
            RAY_AUTH_MODE="token",
            RAY_AUTH_TOKEN=self.token,
            KUBERNETES_SERVICE_HOST=BRIDGE,
            KUBERNETES_SERVICE_PORT_HTTPS=PORT,
        )
        container = machine.start(f"ray start --block {flags}", PYTHONUNBUFFERED=1, **env)
        if machine is self.head:
            container.until(lambda: "This command will now block" in container.output)
        return env

    def reconcile(self):
        for name in self.group.get("scaleStrategy", {}).get("workersToDelete", []):
            self.cloud.end(name)
            self.unplaced = [other for other in self.unplaced if other != name]
        while len(self.unplaced) + len(self.cloud.workers()) < self.group["replicas"]:
            self.cloud.requested.append(self.group["groupName"])
            self.unplaced.append(f"worker{next(self._numbers)}")
        while self.unplaced and not self.cloud.refusal:
            machine = self.cloud.boot(self.unplaced.pop())
            flags = f"--address={self.head.address}:6379"
            self._start(machine, self.group["groupName"], self.group, flags)

    def pod(self, name):
        kind, group = (
            ("head", "headgroup") if name == "head" else ("worker", self.group["groupName"])
        )
        labels = {"ray.io/cluster": NAME, "ray.io/node-type": kind, "ray.io/group": group}
        status = {"containerStatuses": [{"name": kind, "state": {"running": {}}}]}
        if name in self.unplaced:
            condition = {"type": "PodScheduled", "status": "False", "message": self.cloud.refusal}
            status = {"conditions": [condition]}
        metadata = {"name": name, "labels": labels, "resourceVersion": "1"}
        return {"metadata": metadata, "spec": {"containers": [{"name": kind}]}, "status": status}

    def answer(self, path, patches):
        with self._lock:
            for patch in patches:
                assert patch["op"] == "replace", patch
                self.group[patch["path"].removeprefix("/spec/workerGroupSpecs/0/")] = patch["value"]
            self.reconcile()
            if path == f"/apis/ray.io/v1/namespaces/{NAMESPACE}/rayclusters/{NAME}":
                return self.resource
            if path == f"/api/v1/namespaces/{NAMESPACE}/pods/head":
                return self.pod("head")
            assert path.startswith(f"/api/v1/namespaces/{NAMESPACE}/pods?labelSelector="), path
            pods = map(self.pod, ["head", *self.cloud.workers(), *self.unplaced])
            return {"metadata": {"resourceVersion": "1"}, "items": list(pods)}


def serve(cloud, operator):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            assert self.headers["Authorization"] == f"Bearer {operator.token}"
            patches = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "[]")
            body = json.dumps(operator.answer(self.path, patches)).encode()
            self.send_response(200)
            self.send_header("Content-Length", len(body))
            self.end_headers()
            self.wfile.write(body)

        do_PATCH = do_GET

        def log_message(self, *args):
            pass

    certificate, key = cloud.folder / "api.crt", cloud.folder / "api.key"
    run(
        *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=kubernetes"),
        *("-addext", f"subjectAltName=IP:{BRIDGE}", "-out", certificate, "-keyout", key),
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server = cloud.on_the_network(lambda: ThreadingHTTPServer((BRIDGE, PORT), Handler))
    server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    cloud.callback(server.server_close)
    cloud.callback(server.shutdown)


def kubectl_apply(cloud):
    """The head pod of cluster/kuberay.yaml, and the environment of its container."""
    operator = Operator(cloud)
    serve(cloud, operator)
    operator.start_head()
    return operator.head, operator.env
