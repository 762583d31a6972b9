"""A node provider for Ray's real autoscaler: a cloud that has a head, and no worker to give."""

from ray.autoscaler.node_provider import NodeProvider

ANSWER = "An error occurred (InsufficientInstanceCapacity) when calling RunInstances"
HEAD = {"ray-node-type": "head", "ray-user-node-type": "head", "ray-node-status": "up-to-date"}


class Provider(NodeProvider):
    def non_terminated_nodes(self, tag_filters):
        return ["head"] if tag_filters.items() <= HEAD.items() else []

    def node_tags(self, node_id):
        return HEAD

    def is_running(self, node_id):
        return True

    def internal_ip(self, node_id):
        return "127.0.0.1"

    def create_node(self, node_config, tags, count):
        raise RuntimeError(ANSWER)
