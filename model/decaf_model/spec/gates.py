"""Feature gates, spelled as Kubernetes spells them."""

from __future__ import annotations

from decaf_model.base.errors import quote

IMEX_DOWNLOAD = "IMEXDownload"
STAGE_OF = {IMEX_DOWNLOAD: "AllBeta"}
STAGE_DEFAULTS = {"AllAlpha": False, "AllBeta": True}
BOOLEANS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}


def parse(text: str) -> frozenset[str]:
    """The gates that are on. The last of a name wins, and a gate beats its stage."""
    chosen = dict(STAGE_DEFAULTS)
    for pair in filter(str.strip, text.split(",")):
        name, _, value = (part.strip() for part in pair.partition("="))
        if name not in (known := [*STAGE_OF, *STAGE_DEFAULTS]):
            raise ValueError(f"unknown feature gate {quote(name)}; use {', '.join(known)}")
        if value.lower() not in BOOLEANS:
            raise ValueError(f"expected {name}=true or {name}=false, got {quote(pair)}")
        chosen[name] = BOOLEANS[value.lower()]
    return frozenset(gate for gate, stage in STAGE_OF.items() if chosen.get(gate, chosen[stage]))
