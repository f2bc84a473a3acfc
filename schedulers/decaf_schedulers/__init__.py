"""Let schedulers use the GPUs. Each part is an ordinary NVML client, in a process of its own."""
