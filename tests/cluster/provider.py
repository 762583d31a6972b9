"""The node provider that `ray up` and the autoscaler load, in place of a cloud's."""

import json
import os
import shlex
import subprocess
from xmlrpc.client import ServerProxy

from ray.autoscaler.command_runner import CommandRunnerInterface
from ray.autoscaler.node_provider import NodeProvider


class Provider(NodeProvider):
    @property
    def api(self):
        """A new connection each time, because Ray calls from several threads."""
        return ServerProxy(self.provider_config["url"], allow_none=True, use_builtin_types=True)

    def non_terminated_nodes(self, tag_filters):
        return [
            name
            for name, node in self.api.nodes().items()
            if node["address"] and tag_filters.items() <= node["tags"].items()
        ]

    def is_running(self, node_id):
        return self.internal_ip(node_id) is not None

    def is_terminated(self, node_id):
        return not self.is_running(node_id)

    def node_tags(self, node_id):
        return self.api.nodes()[node_id]["tags"]

    def set_node_tags(self, node_id, tags):
        self.api.tag(node_id, tags)

    def internal_ip(self, node_id):
        return self.api.nodes()[node_id]["address"]

    external_ip = internal_ip

    def create_node(self, node_config, tags, count):
        for _ in range(count):
            if refusal := self.api.create(tags):
                raise RuntimeError(refusal)

    def terminate_node(self, node_id):
        self.api.end(node_id)

    def get_command_runner(self, log_prefix, node_id, *args, **options):
        return Shell(self, node_id)


class Shell(CommandRunnerInterface):
    """In place of SSH."""

    def __init__(self, provider, name):
        self.provider, self.name = provider, name

    def run(self, cmd=None, environment_variables=None, with_output=False, **options):
        exports = [
            f"export {name}={shlex.quote(json.dumps(value))}; "
            for name, value in (environment_variables or {}).items()
        ]
        status, output = self.provider.api.run(self.name, "".join(exports) + cmd)
        print(output.decode())
        if status:
            raise subprocess.CalledProcessError(status, cmd, output)
        return output

    def run_rsync_up(self, source, target, options=None):
        self.provider.api.copy(self.name, os.path.abspath(source), target)

    def remote_shell_command_str(self):
        return ""
