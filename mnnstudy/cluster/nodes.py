"""The nodes of the cluster that has been joined."""

from typing import Any

import ray
from ray._private.state import state

from mnnstudy.cluster.allocation import Node

_UNLIMITED_NODES = 100  # stands in for an autoscaler's group without a maximum


def live_nodes() -> list[dict[str, Any]]:
    """As Ray describes them."""
    return [node for node in ray.nodes() if node["Alive"]]


def node_of(resources: dict[str, float]) -> Node:
    cores, gpus = (int(resources.get(name, 0)) for name in ("CPU", "GPU"))
    return Node(cores, gpus, resources.get("memory") or float("inf"))


def possible_nodes() -> list[Node]:
    """The nodes that there are, or if the cluster autoscales, all that there could be."""
    nodes = [node_of(node["Resources"]) for node in live_nodes()]
    config = state.get_cluster_config()  # only an autoscaler reports one
    for group in config.node_group_configs if config else ():
        node = node_of(dict(group.resources))
        present = sum((each.cores, each.gpus) == (node.cores, node.gpus) for each in nodes)
        nodes += [node] * ((_UNLIMITED_NODES if group.max_count < 0 else group.max_count) - present)
    return nodes
