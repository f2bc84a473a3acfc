---
- name: Start a monitor on each host
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Copy it
      ansible.builtin.import_tasks: ../shared/tasks/client.yml
      vars:
        client_program: files/monitor.py

    - name: Start it unprivileged, with an empty environment
      ansible.builtin.shell: |
        set -eu
        systemd-run --unit=monitor --collect --uid=nobody --property=RuntimeDirectory=monitor \
          env -i /usr/bin/python3 /run/decaf-client/monitor.py /run/kernel.log /run/monitor/found
        timeout 120 sh -c 'until grep -qs ready /run/monitor/found; do sleep 0.2; done'
      changed_when: true

- name: Run the campaign
  ansible.builtin.import_playbook: ../../playbooks/campaign.yml
  vars:
    decaf_wait: true

- name: Gather the report
  ansible.builtin.import_playbook: ../../playbooks/report.yml

- name: Score the monitors
  hosts: all
  gather_facts: false
  become: true
  vars:
    report: "{{ lookup('ansible.builtin.file', decaf_report_dir ~ '/report.json') | from_json }}"
    expected: |
      ready
      {% for x in report.faults if x.host == inventory_hostname %}
      {% for source in (['event', 'log'] if 'xid' in x else ['poll']) * x.count | default(1) %}
      {{ source }} {{ x.gpu }} {{ x.xid | default(x.fault) }}
      {% endfor %}
      {% endfor %}
  tasks:
    - name: Expect the report to have the whole plan, healed, on no more hosts than the cap
      ansible.builtin.assert:
        that:
          - report.faults | length == planned | map(attribute='gpu') | flatten | length
          - report.faults | map(attribute='fault') | unique | length >= 11
          - report.faults | map(attribute='host') | unique | length == 4
          - report.faults | map(attribute='end') | reject | list == []
        quiet: true
      run_once: true  # noqa: run-once[task]
      vars:
        planned: "{{ decaf_plan.schedules.values() | flatten }}"

    - name: Expect each monitor to have found exactly the faults in the report
      ansible.builtin.command: cat /run/monitor/found
      register: found
      changed_when: false
      until: found.stdout_lines | map('trim') | sort == expected.splitlines() | sort
      retries: 5

    - name: Stop the monitor
      ansible.builtin.shell: systemctl stop monitor && rm -r /run/decaf-client  # noqa: command-instead-of-module
      changed_when: true

- name: Walk three GPUs up the recovery ladder
  ansible.builtin.import_playbook: ../../examples/ladder.yml
  vars:
    decaf_hosts: gpu-2
