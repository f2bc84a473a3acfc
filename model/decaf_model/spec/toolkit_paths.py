"""Where NVIDIA's container toolkit is on a host. The agent and the controller both place it."""

RUNTIME = "nvidia-container-runtime"
CTK = "nvidia-ctk"
HOOK = "nvidia-cdi-hook"
PROGRAMS = (RUNTIME, CTK, HOOK)
# None of this goes when the agent stops, because running containers still call it.
HOME = "/usr/local/lib/decaf-toolkit"
LAUNCHER = f"{HOME}/bin/nvidia-container-runtime.cdi"
FOLDERS = ("/usr/local/bin", "/usr/bin", "/usr/local/nvidia/toolkit", f"{HOME}/bin")
