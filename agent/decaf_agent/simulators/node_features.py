"""The label that Node Feature Discovery would give a node with NVIDIA devices."""

from __future__ import annotations

import os

from decaf_agent.core.context import ReconcileContext
from decaf_agent.core.simulator import Simulator
from decaf_agent.core.staging import FEATURES_FOLDER, Entries, File

PATH = f"{FEATURES_FOLDER}/nvml-mock.features"


class NodeFeatures(Simulator):
    name = "node-features"
    after = ("expose-kernel",)
    owns_outside = (PATH,)

    def applied(self, context: ReconcileContext) -> Entries:
        has_kubernetes = os.path.isdir(self.root.path("/etc/kubernetes"))
        return {PATH: File(b"pci-10de.present=true\n")} if has_kubernetes else {}
