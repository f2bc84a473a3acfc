"""Where the adapters' files are, in Decaf's tree."""

from decaf_agent.core.hostroot import MOCK_ROOT

ROOT = f"{MOCK_ROOT}/ib"
CLASSES = f"{ROOT}/sys/class"
DEVICES = f"{ROOT}/dev/infiniband"
LAUNCHERS = f"{ROOT}/bin"
PEERS = f"{ROOT}/peers.json"
OWNED = (LAUNCHERS, f"{ROOT}/lib", f"{ROOT}/sys", f"{ROOT}/dev", PEERS)
