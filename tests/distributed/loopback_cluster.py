"""Run two Ray nodes on the loopback address until standard input closes."""

import os
import sys
from unittest.mock import patch

from ray._private.node import Node
from ray.cluster_utils import Cluster

os.environ |= {"RAY_TMPDIR": sys.argv[1], "HF_HUB_OFFLINE": "1"}
node = {"node_ip_address": "127.0.0.1", "num_cpus": 1, "resources": {"TPU": 0}}
cluster = Cluster()
# Even with the dashboard and usage statistics off, Ray's API server asks the cloud providers'
# metadata addresses where it is running. Nothing here needs it.
with patch.object(Node, "start_api_server"):
    cluster.add_node(**node, include_dashboard=False, no_monitor=True)
    cluster.add_node(**node)
    print(cluster.address, flush=True)
    sys.stdin.read()
    cluster.shutdown()
