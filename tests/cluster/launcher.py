"""`ray up` on a launcher file, with a provider whose nodes are the machines of a `Cloud`."""

import shutil
import socketserver
import threading
import xmlrpc.server
from pathlib import Path

import yaml
from ray.autoscaler._private.util import prepare_config

from tests.cluster.cloud import IDLE_SECONDS
from tests.cluster.namespaces import BRIDGE
from tests.processes import ROOT

PORT = 7000


class Api:
    """What `tests.cluster.provider` may ask of the cloud."""

    def __init__(self, cloud):
        self.cloud, self.tags = cloud, {}

    def create(self, tags):
        kind = tags["ray-node-type"]
        if kind == "worker":
            self.cloud.requested.append(tags["ray-user-node-type"])
            if self.cloud.refusal:
                return self.cloud.refusal
        name = "head" if kind == "head" else f"worker{len(self.tags)}"
        self.tags[name] = tags
        self.cloud.boot(name)
        return None

    def nodes(self):
        alive = self.cloud.machines.copy()
        return {
            name: {"tags": tags, "address": alive[name].address if name in alive else None}
            for name, tags in self.tags.copy().items()
        }

    def tag(self, name, tags):
        self.tags[name].update(tags)

    def end(self, name):
        self.cloud.end(name)

    def run(self, name, script):
        program = self.cloud.machines[name].start(script)
        return program.process.wait(), program.output.encode()

    def copy(self, name, source, target):
        target = self.cloud.machines[name].home / target.removeprefix("~/")
        if Path(source).is_dir():
            shutil.copytree(source, target, dirs_exist_ok=True)
        else:
            shutil.copy(source, target)


class Server(socketserver.ThreadingMixIn, xmlrpc.server.SimpleXMLRPCServer):
    daemon_threads = True


def ray_up(cloud, name):
    """The head of cluster/NAME.yaml. Node types and start commands are the file's own."""
    server = cloud.on_the_network(
        lambda: Server((BRIDGE, PORT), allow_none=True, logRequests=False)
    )
    server.register_instance(Api(cloud))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    cloud.callback(server.server_close)
    cloud.callback(server.shutdown)

    config = prepare_config(yaml.safe_load((ROOT / "cluster" / f"{name}.yaml").read_text()))
    config["provider"] = {
        "type": "external",
        "module": "tests.cluster.provider.Provider",
        "url": f"http://{BRIDGE}:{PORT}",
    }
    config["idle_timeout_minutes"] = IDLE_SECONDS / 60
    for part in ("setup_commands", "head_setup_commands", "worker_setup_commands"):
        config[part] = []
    config["file_mounts"] = {"~/mce-src/studies": str(ROOT / "studies")}
    laptop = cloud.boot("laptop")
    (laptop.home / "cluster.yaml").write_text(yaml.safe_dump(config))
    laptop.run("ray get-auth-token --generate && ray up --yes cluster.yaml")
    return cloud.machines["head"], {}
