mkdir -p /etc/nomad.d /opt/nomad/data/plugins
cat >/etc/nomad.d/nomad.hcl <<'CONFIG'
data_dir             = "/var/cache/nomad"
plugin_dir           = "/opt/nomad/data/plugins"
bind_addr            = "127.0.0.1"
disable_update_check = true
advertise {
  http = "127.0.0.1"
  rpc  = "127.0.0.1"
  serf = "127.0.0.1"
}
server {
  enabled          = true
  bootstrap_expect = 1
}
client {
  enabled           = true
  servers           = ["127.0.0.1"]
  network_interface = "lo"
  cpu_total_compute = 4000
  options = {
    "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault"
    "driver.allowlist"     = "raw_exec"
  }
}
consul {
  auto_advertise   = false
  server_auto_join = false
  client_auto_join = false
}
plugin "raw_exec" {
  config {
    enabled = true
  }
}
CONFIG
systemd-run --unit=nomad --property=Delegate=yes nomad agent -config=/etc/nomad.d
await says ready nomad node status
