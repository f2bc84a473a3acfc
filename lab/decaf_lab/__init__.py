"""Real systemd hosts on one machine, reached over SSH, with no route out. Needs root."""
