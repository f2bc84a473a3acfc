"""What every surface is built on: the settings, the reconciler, staging and mounts."""
