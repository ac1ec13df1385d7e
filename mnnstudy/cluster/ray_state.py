"""What Ray has: its nodes, and its idle actors. All use of its private parts is here."""

from typing import Any

import ray
from ray._private.state import state

from mnnstudy.cluster.allocation import Machine

_UNLIMITED_NODES = 100  # stands in for an autoscaler's group without a maximum


def live_nodes() -> list[dict[str, Any]]:
    """As Ray describes them."""
    return [node for node in ray.nodes() if node["Alive"]]


def machine_of(resources: dict[str, float]) -> Machine:
    cores, gpus = (int(resources.get(name, 0)) for name in ("CPU", "GPU"))
    return Machine(cores, gpus, resources.get("memory") or float("inf"))


def possible_nodes() -> list[Machine]:
    """The nodes that there are, or if the cluster autoscales, all that there could be."""
    nodes = [machine_of(node["Resources"]) for node in live_nodes()]
    config = state.get_cluster_config()  # only an autoscaler reports one
    for group in config.node_group_configs if config else ():
        node = machine_of(dict(group.resources))
        present = sum((each.cores, each.gpus) == (node.cores, node.gpus) for each in nodes)
        nodes += [node] * ((_UNLIMITED_NODES if group.max_count < 0 else group.max_count) - present)
    return nodes


def keep_idle_actors(tune_controller: Any, trial: Any, count: int) -> None:
    """Tune keeps only one, so the others would start anew after each wait."""
    cache = tune_controller._tune_controller._actor_cache
    cache.increase_max(trial.placement_group_factory, by=count)
