---
# A real kernel: the PCI bus, modules, the kernel log and a reboot.
scenario:
  name: vm
  test_sequence: [destroy, create, prepare, converge, verify, side_effect, destroy]
