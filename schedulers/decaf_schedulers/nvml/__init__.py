"""The one NVML client that the parts share."""
