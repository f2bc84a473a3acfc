version: 1
name: version-mismatch
description: Init gives LIB_RM_VERSION_MISMATCH, and is logged. Running clients carry on.
affects: node
cure: driver-reload
errors:
  version_mismatch: true
