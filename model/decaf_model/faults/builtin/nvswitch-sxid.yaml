version: 1
name: nvswitch-sxid
description: SXid 20034 from the switch at the end of a link. Only the log shows it.
affects: nvlink
needs: [nvswitch]
cure: restart
kills: everyone
log:
  - "nvidia-nvswitch{switch}: SXid (PCI:{switch_address}): 20034, Fatal, Link {link} LTSSM Fault Up"
variants:
  - architectures: [blackwell]
    refuse: no real Blackwell node logs an SXid
