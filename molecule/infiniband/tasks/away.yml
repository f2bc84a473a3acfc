---
- name: Stop or start the third host's agent
  ansible.builtin.systemd_service:
    name: node-agent
    state: "{{ item.state }}"
  when: inventory_hostname == 'gpu-3'

- name: Expect the first host's doctor to fail exactly while the third is away  # noqa: risky-shell-pipe
  ansible.builtin.shell: |
    for _ in $(seq 30); do
      if nvml-mock-ctl doctor >/tmp/doctor; then port=up; else port=down; fi
      test $port = {{ item.port }} && break
      sleep 1
    done
    cat /tmp/doctor
    test $port = {{ item.port }} && grep -q '{{ "all 3 nodes" if item.port == "up" else "gpu-3 is not" }}' /tmp/doctor
  changed_when: false
  when: inventory_hostname == 'gpu-1'

- name: Look from the first
  ansible.builtin.script: look.sh {{ item.adapters }} {{ second }} up {{ third }} {{ item.port }}
  changed_when: false
  when: inventory_hostname == 'gpu-1'
