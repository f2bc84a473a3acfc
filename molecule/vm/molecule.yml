---
# A real kernel: the PCI bus, modules, the kernel log and a reboot.
scenario:
  name: vm
