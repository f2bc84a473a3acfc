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
