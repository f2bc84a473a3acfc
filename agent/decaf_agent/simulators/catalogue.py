"""Every simulator, in the order in which they stage."""

from __future__ import annotations

from decaf_agent.hostroot import HostRoot
from decaf_agent.settings import Settings
from decaf_agent.simulators.base import Simulator
from decaf_agent.simulators.devices import Devices
from decaf_agent.simulators.driver import Driver
from decaf_agent.simulators.kernel_log import KernelLog
from decaf_agent.simulators.procfs import Procfs

# The kernel log is first, so that an Xid never waits for the others.
SIMULATORS = (KernelLog, Driver, Devices, Procfs)


def build(settings: Settings, root: HostRoot) -> list[Simulator]:
    return [simulator(settings, root) for simulator in SIMULATORS]
