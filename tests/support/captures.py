"""A small capture, written for the tests."""

# A consumer card, in the schema of drivers before 525.
OLD = """\
<?xml version="1.0" ?>
<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v11.dtd">
<nvidia_smi_log>
  <driver_version>470.10</driver_version>
  <gpu id="00000000:01:00.0">
    <product_name>GeForce RTX 2080 Ti</product_name>
    <product_brand>GeForce</product_brand>
    <serial>0323218000001</serial>
    <uuid>GPU-12345678-1234-1234-1234-123456789abc</uuid>
    <vbios_version>REDACTED</vbios_version>
    <pci><pci_device_id>1E0410DE</pci_device_id></pci>
    <fan_speed>27 %</fan_speed>
    <clocks_throttle_reasons>
      <clocks_throttle_reason_sw_power_cap>Active</clocks_throttle_reason_sw_power_cap>
    </clocks_throttle_reasons>
    <fb_memory_usage><total>11019 MiB</total><used>N/A</used></fb_memory_usage>
    <temperature><gpu_temp>warm</gpu_temp></temperature>
    <power_readings><power_draw>21.50 W</power_draw><power_limit>250.00 W</power_limit></power_readings>
    <processes><process_info><process_name>a & b</process_name></process_info></processes>
  </gpu>
</nvidia_smi_log>
"""

_GPU = """\
Product Name: {name}
Product Brand: Tesla
GPU UUID: GPU-0000000{n}-1111-2222-3333-444444444444
Module ID: 3
PCI
    Device Id: 0x{device}10DE
    Bus Id: 00000000:E{n}:00.0
    GPU Link Info
        PCIe Generation
            Max: 3
            Current: 2
        Link Width
            Max: 16x
            Current: 8x
Performance State: P2
Clocks Throttle Reasons
    Idle: Not Active
    HW Slowdown: Active
        HW Thermal Slowdown: Active
FB Memory Usage
    Total: 16160 MiB
    Used: 10 MiB
    Free: 16150 MiB
BAR1 Memory Usage
    Total: 16384 MiB
Compute Mode: Default
Utilization
    Gpu: 4{n} %
Ecc Mode
    Current: Enabled
ECC Errors
    Volatile
        Double Bit
            CBU: 0
    Aggregate
        Double Bit
            CBU: 2
            Total: 2
Retired Pages
    Single Bit ECC: 1
Temperature
    GPU Current Temp: 5{n} C
    GPU Shutdown Temp: 90 C
Power Readings
    Power Draw: 61.25 W
    Power Limit: 250.00 W
    Max Power Limit: 300.00 W
Clocks
    Graphics: 1312 MHz
Max Clocks
    Graphics: 1530 MHz
    Memory: 877 MHz
Processes
    Process ID: 7
        Name: python: train
    Process ID: 8
        Name: Xorg
"""


def query_text(name="Tesla V100-PCIE-16GB", device="1DB4", count=2):
    """Return `nvidia-smi -q` in the layout of driver 470, with most of its lines left out."""
    lines = ["", "=====NVSMI LOG=====", "", "Driver Version: 470.10", f"Attached GPUs: {count}"]
    for n in range(count):
        lines.append(f"GPU 00000000:E{n}:00.0")
        for line in _GPU.format(name=name, device=device, n=n).splitlines():
            lines.append(f"    {line}")
        lines.append("")
    text = ""
    for line in lines:
        key, _, value = line.partition(": ")
        text += f"{key:42}: {value}\n" if value else f"{key}\n"
    return text
