"""Every simulator, in the order in which they stage and apply."""

from __future__ import annotations

from decaf_agent.core.simulator import Context, Simulator
from decaf_agent.simulators import exposure
from decaf_agent.simulators.allocations.simulator import Allocations
from decaf_agent.simulators.cdi import Cdi
from decaf_agent.simulators.containerd.simulator import ContainerRuntime
from decaf_agent.simulators.cuda import Cuda
from decaf_agent.simulators.devices import Devices
from decaf_agent.simulators.driver import Driver
from decaf_agent.simulators.fabric_manager import FabricManager
from decaf_agent.simulators.imex.channels import ImexChannels
from decaf_agent.simulators.imex.programs import Imex
from decaf_agent.simulators.imex.status import ImexStatus
from decaf_agent.simulators.infiniband.simulator import Infiniband
from decaf_agent.simulators.kernel_log.simulator import KernelLog
from decaf_agent.simulators.libraries import Libraries
from decaf_agent.simulators.lifecycle.commands import KmodCommands
from decaf_agent.simulators.lifecycle.controls import PciControl
from decaf_agent.simulators.lifecycle.server import DriverSocket
from decaf_agent.simulators.lifecycle.units import Services
from decaf_agent.simulators.lifecycle.watcher import Watcher
from decaf_agent.simulators.machine import Machine
from decaf_agent.simulators.mig_caps import MigCaps
from decaf_agent.simulators.modules import Modules
from decaf_agent.simulators.node_features import NodeFeatures
from decaf_agent.simulators.pci import Pci
from decaf_agent.simulators.procfs import Procfs
from decaf_agent.simulators.selinux import Selinux

# The kernel log is first, so that an Xid never waits for the others. The runtime comes before the
# CDI spec, which uses its hook.
SIMULATORS = (
    *(KernelLog, Driver, Devices, Procfs, MigCaps, Pci, Modules, FabricManager, ImexChannels, Imex),
    *(Cuda, Machine, Infiniband, Selinux, Libraries),
    *(exposure.RealDevices, exposure.RealKernelPaths, PciControl, Watcher),
    *(DriverSocket, KmodCommands, Services, ImexStatus, Allocations),
    *(NodeFeatures, ContainerRuntime, Cdi),
)


def build(context: Context) -> list[Simulator]:
    return [simulator(context) for simulator in SIMULATORS]
