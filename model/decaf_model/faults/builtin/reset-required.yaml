version: 1
name: reset-required
description: Only the recovery action changes.
cure: gpu-reset
xids:
  # The driver logs this for any change of the action.
  - code: 154
    text: GPU recovery action changed from {old_action} to {new_action}
recovery_action: gpu_reset
