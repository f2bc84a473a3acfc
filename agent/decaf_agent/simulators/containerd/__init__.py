"""Set containerd up for NVIDIA's runtime, and put it back as it was."""

from decaf_agent.core.hostroot import MOCK_ROOT

UNDO_RECORD = f"{MOCK_ROOT}/containerd/undo.json"
