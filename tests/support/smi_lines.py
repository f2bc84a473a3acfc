"""Command lines for nvidia-smi, of the kinds that health checks and node setups use."""

# Drivers 550 and 590 lay these out differently.
VERSIONED = ("", "--version", "-q", "-a", "-q -x", "-q -i 0 -d PIDS,ECC", "-q -d PAGE_RETIREMENT")
QUERIES = (
    *("-L", "nvlink --status", "nvlink -s -i 0", "nvlink -e", "nvlink -c", "nvlink -R"),
    *("nvlink -gt d", "nvlink -p -l 1", "topo -m", "topo -mp", "topo -p2p rwn", "topo -p -i 0,1"),
    *(
        "c2c -s",
        "conf-compute -f",
        "conf-compute -grs",
    ),
    "--query-compute-apps=pid,name,used_memory --format=csv",
    "--query-accounted-apps=pid,gpu_util,time --format=csv",
    "--query-retired-pages=gpu_uuid,retired_pages.address,retired_pages.cause --format=csv",
    "--query-remapped-rows=remapped_rows.pending,remapped_rows.failure,gpu_bus_id --format=csv",
    *(f"--query-supported-clocks={x} --format=csv" for x in ("gr", "mem", "mem,gr", "gpu_name")),
    "--query-gpu serial,pci.bus,pstate,pcie.link.width.current, --format csv,noheader --id 0",
    "--query-gpu=clocks_throttle_reasons.active,power.min_limit --format=csv,noheader,nounits",
    "--query-gpu=ecc.errors.uncorrected.volatile.sram,ecc.errors.corrected.aggregate.dram --format=csv",
)
# NVIDIA's wait for ever on a GPU that gives no readings.
MONITORS = ("dmon -c 1", "dmon -c 1 -s et --format csv", "pmon -c 1", "pmon -c 1 -s um")
CHANGES = (
    *("--persistence-mode=1", "-i 0 -pm 0", "-pl 300", "-c 3", "-e 0", "-p 0", "-ac 2619,1980"),
    *("-rac", "-lgc 1507,1507", "-rgc", "-lmc 2619", "-rmc", "--accounting-mode=1 --gpu 0", "-caa"),
    *(
        "-acp UNRESTRICTED",
        "--auto-boost-default=0",
        "nvlink -re",
        "-mig 1",
        *("drain -p 0000:53:00.0 -q", "drain -p 0000:53:00.0 -m 0", "drain -d"),
        "-r -i 0",
        "--gpu-reset",
    ),
)
MISTAKES = (
    *(
        "-i 9",
        "-i x",
        "-i",
        "--bogus",
        "-x",
        "-d ECC",
        "-q -d BOGUS",
        "-q -x -d ECC",
        "-L -q",
        "-l 0",
    ),
    *(
        "--query-gpu=bogus --format=csv",
        "--query-gpu=name --format=xml",
        "-pm 2",
        "-pl 10",
        "-pl x",
    ),
    *(
        "-c 9",
        "-ac 1,2",
        "-ac 1",
        "-lgc 1500,1200",
        "-pm 1 -c 3",
        "-f /nonexistent/log",
        "dmon -s x",
    ),
    *(
        *("drain -m 1", "drain -p x -q", "drain -p 0000:99:00.0 -m 1"),
        "nvlink --bogus",
        "nvlink -gt x",
        "nvlink -s -l 30",
        "topo -p2p x",
        "mig -lgip",
        "mig -cgi 9",
    ),
)
# In this order, they make instances, show them and take them away.
MIG = (
    *("-i 0 -mig 1", "mig -i 0 -lgip", "mig -lgipp", "mig -lgi", "mig -i 0 -cgi 3g.40gb,14,19 -C"),
    *("mig -lgi", "mig -lcip", "mig -lcipp", "mig -lci", "-L", "mig -i 0 -cgi 0", "mig -dgi"),
    *("mig -dci", "mig -cci -gi 1", "mig -dci", "mig -dgi", "-i 0 -mig 0"),
)
