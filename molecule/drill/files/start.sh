# Starts the exporter, then a Prometheus that scrapes both hosts. node_exporter runs from boot.
cd /run/drill
tar -xf nvitop-exporter-*.tar
cat >/run/systemd/system/nvitop-exporter.service <<UNIT
[Service]
User=nobody
Environment=PYTHONPATH=/run/drill/exporter
ExecStart=/usr/bin/python3 -B -m nvitop_exporter --bind-address 0.0.0.0 --port 5050 --hostname %H
UNIT
cat >prometheus.yml <<CONFIG
global: {scrape_interval: 2s, evaluation_interval: 1s}
rule_files: [rules.yml]
scrape_configs:
  - job_name: nvitop
    static_configs: [{targets: ["10.77.0.1:5050", "10.77.0.2:5050"]}]
  - job_name: node
    params: {"collect[]": [systemd, infiniband]}
    static_configs: [{targets: ["10.77.0.2:9100"], labels: {node: gpu-2}}]
CONFIG
systemctl daemon-reload
systemctl start nvitop-exporter
systemd-run --unit=drill-prometheus --collect --uid=prometheus --property=RuntimeDirectory=drill-data \
    prometheus --config.file=/run/drill/prometheus.yml --storage.tsdb.path=/run/drill-data \
    --web.listen-address=127.0.0.1:9090
