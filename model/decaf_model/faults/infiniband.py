"""The InfiniBand adapter beside a GPU."""

from __future__ import annotations

from decaf_model.faults.needs import unless
from decaf_model.node.fault import RESTART, Fault, Symptoms
from decaf_model.node.gpu import Gpu
from decaf_model.node.profile import Profile


def _has_adapters(profile: Profile, _: Gpu) -> str | None:
    return unless(profile.adapter_count, "its profile has no InfiniBand adapters")


def _of_a_port(name: str, about: str, symptoms: Symptoms) -> Fault:
    needs = (_has_adapters,)
    return Fault(name, about, cure=RESTART, needs=needs, symptoms=symptoms, takes=("hca",))


FAULTS = (
    _of_a_port(
        "ib-port-down", "The InfiniBand port beside the GPU is down.", Symptoms(port_down=True)
    ),
    _of_a_port("ib-link-flap", "That port is down for 3 s of every 8.", Symptoms(port_flaps=True)),
    _of_a_port(
        "ib-rate-degraded", "That port runs on one lane of its four.", Symptoms(port_degraded=True)
    ),
    _of_a_port(
        "ib-errors",
        "That port gets 100 symbol and 10 receive errors a second.",
        Symptoms(port_errors=True),
    ),
)
