"""The files of the PCI bus that act when they are written to."""
