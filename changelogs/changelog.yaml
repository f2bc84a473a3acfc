---
# Generated from CHANGELOG.md by `make docs`.
ancestor: null
releases:
  0.2.0:
    changes:
      bugfixes:
      - An option that it lacks is refused on standard error, with exit code 3.
      - An unknown option or a missing value exits with 255, and so does a reset of a GPU in use. A refused
        reset has NVIDIA's words. The table exits with 14 if an infoROM is corrupt.
      - '``--help-query-gpu`` and its like print each name in quotes, as exporters expect.'
      - '``display_mode`` is deprecated from driver 575 on, and the application clocks and ``power.management``
        from 590.'
      - '``temperature.memory`` and the fabric''s fields print ``N/A`` without brackets.'
      - The line for a lost GPU has its address, and keeps its place in ``-L``. ``topo`` then prints only
        its failure.
      - A version mismatch also prints ``NVML library version:``.
      - '``nvidia-smi -r`` fails while persistence mode is on, or an NVML client or an open device file
        holds the GPU. Run ``nvidia-smi -pm 0`` first, or use ``gpu-reset``.'
      - A draining GPU is hidden from new clients.
      - The files in ``/dev`` open, for which they have the number 1:7. Disable ``open-devices`` to keep
        195:N.
      - The role exposes ``modules`` too, and use counts include the holders.
      - A write to a device's ``remove`` or ``reset`` acts or fails.
      - 'Kernel records no longer start with ``kernel: ``. ``node_agent_kernel_log_prefix`` puts it back.'
      - '``version-mismatch`` logs one record for each new client, and none when it is added. A reload
        cures it and ``driver-not-loaded``.'
      - A generated GPU address is never a switch's, which moves those from the 30th GPU on.
      - '``fallen-off-bus``: a new lookup gives ``UNKNOWN``, so nvidia-smi exits with 255 and not 15.
        The action is 1 when idle, and 2 on every GPU under load. The serial number''s record follows
        Xid 79.'
      - '``double-bit-ecc`` logs 48, 171 and 63, sets Drain and Reset, and remaps a row. Before Ampere
        it retires a page.'
      - '``uncontained-ecc`` no longer makes readings give ``RESET_REQUIRED``. The driver only marks the
        GPU for a reset.'
      - '``sram-failure`` logs 48 and 172, and sets Drain and Reset. ``row-remap-pending`` sets no action.'
      - '``nvlink-down`` on Blackwell logs 149, then actions 4 and 1. ``nvswitch-sxid`` warns there.'
      - Xids 13, 31, 43, 92 and 94 need no cure.
      - '``gsp-timeout`` logs three times and then gives ``RESET_REQUIRED``. ``gsp-exception`` gives that
        at once.'
      - '``fabric-manager-down`` shows In Progress, and restarting the manager cures it.'
      - '``missing-gpu`` is one record, followed by the probe''s.'
      - Events 0x200 to 0x4000 are raised, and an action that is in force from boot logs 154.
      - GPU Reset Required outranks Drain and Reset.
      - The texts of Xids 31, 43, 63 and 119 are the driver's.
      - 'Node health: Xid 92 is Healthy and ``row-remap-pending`` is PreSeparate. Xids 46, 62, 109, 110,
        136, 140, 143, 155, 156 and 158 are UnHealthy.'
      - containerd 2.2 and later is set up when its config has no ``imports``. The CDI spec has version
        0.5.0.
      - A site's file, such as ``gres.conf``, keeps its links, owner, mode, label and line ends.
      - '``site`` repairs a damaged release and waits for another ``site``. ``uninstall`` cleans up after
        one that was cut short.'
      - The agent always comes back, unless its config is bad. It starts before Docker, Nomad and slurmd.
      - A real driver elsewhere on the loader's path, as under WSL, is refused.
      - 'Each host gets its own ``node_agent_topology``. ``node_agent_ib_mode: Full`` is ``full``.'
      - In an overlay, a serial or part number of under 13 digits must be quoted, as YAML drops leading
        zeros.
      - '``inject`` reads ``decaf_faults`` as one entry or as text, and warns when ``decaf_xid`` loses
        a GPU unasked.'
      - HAMi's device type keeps its spaces, and its NUMA node comes from sysfs.
      - '``fabric-imex-mgmt`` has the driver''s minor, 4323. 512 was also a MIG instance''s.'
      - NVIDIA's ``topo -m`` follows the PCIe tree between GPUs with no NVLink.
      - A zero ECC count at a place that the architecture lacks is ``NOT_SUPPORTED``. So is the load of
        the encoder, decoder, JPEG and OFA engines under MIG, and the average draw of ``a100`` and ``t4``.
      - On a GPU with no fabric, the fabric calls succeed with the state Not Supported. ``dcgmi diag``
        failed such GPUs.
      - InfiniBand ports have ``hw_counters``, without which node_exporter showed no adapter.
      - Platform information answers on Ada, and ``b200`` has no slot or tray.
      - '``b200`` has persistence mode on, like the other profiles.'
      - An import keeps the PCI class, a vGPU guest's brand, the customer boost clock, CBU counts, ``N/A``,
        and serials that a board shares. It refuses XML with stray text or a second capture in it.
      - '``status`` gives a cure for ``fail``, and an Xid for a named fault. Its ``failure`` is ``ecc_uncorrectable``
        under ``double-bit-ecc`` and ``uncontained-ecc``.'
      - '``fault remove`` clears a ``fail`` too, and ``fail --mode healthy`` the named faults that its
        modes stand for.'
      - A fault that is scheduled twice has two episodes. Scheduling one no longer ends the one in force,
        and adding one no longer cancels a scheduled one, unless they share an id.
      - Two equal Xids that are scheduled at different moments each keep their own time.
      - A GPU reset leaves the errors of ``fail --mode ecc_uncorrectable`` as damage, and not as an override.
      - Every way to reset a GPU drops its application clocks, restarts its NVLink error counts, and is
        refused without a working driver.
      - A reset ends an Xid storm, and a storm delays no other line of the kernel log.
      - Faults, overrides and damage that a new profile cannot have end, with a warning. So does a fault
        that an override would hide.
      - A crash loop that fails the unit keeps faults and timers.
      - Faults in force survive the journal's rotation, and records wait out a full disk.
      - A change that finds the state file lost waits for the agent to rebuild it. It could lose NVML
        settings, or refuse an InfiniBand fault.
      - '``complete`` is false whenever a record is missing, and an episode whose end was lost is closed.'
      - Healing one GPU of an override for ``all`` ends that GPU's episode alone, in ``/metrics`` too.
      - A failure that the profile has is on record. What is given for a GPU that the node lacks is not.
      - A campaign warns of the faults that it could not deliver.
      - '``--gpu``, ``--links``, ``--expose``, ``--disable`` and ``--feature-gates`` take every value
        when given more than once. Any other flag warns.'
      - A key with no value, an unknown YAML tag, and an override for a GPU that the node lacks each warn.
      - JSON with an escaped surrogate pair is read.
      - Idle connections no longer keep a probe waiting.
      minor_changes:
      - '``nvidia-smi`` has ``-q``, ``-q -x``, every query, ``nvlink``, ``topo``, ``dmon``, ``pmon``,
        ``mig``, ``c2c``, ``conf-compute`` and the setters. ``nvidia-bug-report.sh`` comes with it.'
      - NVML answers what drivers 580 to 595 report.
      - The profiles ``h200``, ``a100-80gb``, ``h100-nvl``, ``l4``, ``a10g``, ``v100`` and ``rtx-pro-6000``,
        and the keys ``nvlink.device_links[].peers`` and ``mig.gpu_instances[].start``.
      - '``profile import`` reads plain ``-q`` text, takes ``--topo`` and ``--nvlink``, and knows the
        links of SXM boards.'
      - '``profile list`` has a wider first column.'
      - '``profile compare`` uses Decaf''s nvidia-smi, unless given another.'
      - '``make check``, for everyday work.'
      - Hosts get libyaml. They read YAML about eight times as fast, and take what the controller takes,
        such as a tab inside a value. A YAML error has the same words everywhere. Hosts no longer get
        Jinja2.
      - '``decaf_campaign_strict`` fails a campaign whose faults were not all delivered.'
      - '``status --json`` gives each GPU''s ``answers``, ``xids`` and ``recovery_action``.'
      - Journal records have a ``sequence``, and may have ``episode`` and ``carried``. ``split`` and ``step``
        are new events.
      - 'The driver''s life cycle: the module commands, the units ``nvidia-persistenced`` and ``nvidia-fabricmanager``,
        PCI removal and reset, ``nvidia-smi drain``, ``process run``, ``node_agent_staged_driver_version``,
        and ``/dev/kmsg`` in containers. ``history`` has ``steps``.'
      - The faults ``inforom-corrupted``, ``adapter-init-failed``, ``fabric-refused``, ``fan-error``,
        ``power-reading-error``, ``nvlink-degraded`` and ``power-brake``.
      - '``--every`` and ``--returns-after`` for any fault, and ``--gpu-instance-id`` and ``--compute-instance-id``
        for Xids.'
      - '``libcuda.so.1`` for discovery, and ``--cuda`` for ``exec``.'
      - 'What DCGM and gpud look for on a host: the libraries in the distribution''s folder, the fabric
        manager''s port, ``nvidia-imex-ctl`` and a product name. ``make judges`` checks their verdicts.'
      - Readings that follow allocations, with ``node_agent_follow_allocations``.
      - NVML's system event sets, ``nvmlDeviceGetUnrepairableMemoryFlag``, and the fields for NVLink 5's
        packets, bit error rates and FEC history and for power smoothing.
      - '``decaf_fault``, ``decaf_heal_settings`` and ``reset --settings``. A misspelt ``decaf_`` variable
        is reported.'
      - '``doctor`` checks the release''s files and ``printk_devkmsg``.'
      - The field ``fabric.status``, the health codes DECAF106 to DECAF108, and real texts for more Xids.
      - Playbook ``score``, the modules ``score`` and ``drill_info``, and alert rules for dcgm-exporter,
        nvitop-exporter and node_exporter. ``history_info`` returns the host's ``time``.
      - A campaign's ``every_fault``, and the example ``every-fault``.
      - 'The lab for users: the command ``decaf-lab``, extra packages, the playbooks ``lab_create``, ``lab_prepare``
        and ``lab_destroy``, and ``examples/role-test``.'
      - '``make dist`` builds a collection that carries its payloads. Each role''s tasks have its name
        as a tag.'
      - '``site`` finishes with a converged host after one visit, unless an optional role''s switch is
        set.'
      - Module options have types and choices. A value of the wrong type gets Ansible's error message.
