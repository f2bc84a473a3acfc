"""Feature gates, spelled as Kubernetes spells them."""

from __future__ import annotations

from decaf_model.base.errors import quote

IMEX_DOWNLOAD = "IMEXDownload"
STAGE_OF = {IMEX_DOWNLOAD: "AllBeta"}
STAGE_DEFAULTS = {"AllAlpha": False, "AllBeta": True}
BOOLEANS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}


def parse(text: str) -> frozenset[str]:
    """Return the gates that are on. The last value of a name wins, and a gate beats its stage."""
    known = [*STAGE_OF, *STAGE_DEFAULTS]
    switches = dict(STAGE_DEFAULTS)
    for pair in text.split(","):
        if not pair.strip():
            continue
        name, _, value = pair.partition("=")
        name = name.strip()
        value = value.strip().lower()
        if name not in known:
            raise ValueError(f"unknown feature gate {quote(name)}; use {', '.join(known)}")
        if value not in BOOLEANS:
            raise ValueError(f"expected {name}=true or {name}=false, got {quote(pair)}")
        switches[name] = BOOLEANS[value]
    return frozenset(
        gate for gate, stage in STAGE_OF.items() if switches.get(gate, switches[stage])
    )
