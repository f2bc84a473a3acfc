---
- name: Start the monitoring
  hosts: all
  gather_facts: false
  become: true
  vars:
    exporter: /var/cache/decaf-lab/nvitop-exporter-1.7.2
    shipped: [../../examples/monitoring/nvitop-exporter/rules.yml, ../../examples/monitoring/node-exporter/rules.yml]
  tasks:
    - name: Fetch the exporter
      ansible.builtin.shell:
        cmd: |
          set -eu
          folder=$(mktemp -d) && trap 'rm -r "$folder"' EXIT
          {{ ansible_playbook_python | quote }} -m pip install -q --no-compile --target "$folder/exporter" \
            nvitop-exporter==1.7.2 nvitop==1.7.2
          tar -cf {{ exporter }}.part -C "$folder" --mode=a+rX exporter && mv {{ exporter }}.part {{ exporter }}.tar
        creates: "{{ exporter }}.tar"
      delegate_to: localhost
      become: false
      run_once: true  # noqa: run-once[task]

    - name: Copy the exporter
      ansible.builtin.copy:
        src: "{{ exporter }}.tar"
        dest: /run/drill/
        directory_mode: "0755"
        mode: "0644"

    - name: Copy the shipped rules
      ansible.builtin.copy:
        content: "{{ {'groups': [{'name': 'gpu', 'rules': rules}]} | to_json }}"
        dest: /run/drill/rules.yml
        mode: "0644"
      vars:
        rules: >-
          {{ query('ansible.builtin.file', *shipped) | map('from_yaml') | map(attribute='groups') | flatten
             | map(attribute='rules') | flatten | rejectattr('alert', 'eq', deleted_rule) }}

    - name: Start both
      ansible.builtin.import_tasks: ../shared/tasks/script.yml
      vars:
        verify_script: files/start.sh

    - name: Reach Prometheus from the controller
      ansible.builtin.command: "{{ playbook_dir }}/files/tunnel.sh {{ inventory_hostname }}"
      delegate_to: localhost
      become: false
      register: tunnel
      changed_when: true

    - name: Wait until it has seen all GPUs and ports healthy
      ansible.builtin.uri:
        url: http://127.0.0.1:{{ tunnel.stdout }}/api/v1/query?query={{ healthy | urlencode }}
      delegate_to: localhost
      become: false
      register: scraped
      until: scraped.json.data.result | default([]) | length == 11 + 4 + 4
      retries: 60
      delay: 3
      vars:
        healthy: gpu_temperature_C or node_infiniband_state_id == 4

- name: Run the campaign
  ansible.builtin.import_playbook: ../../playbooks/campaign.yml
  vars:
    decaf_wait: true

- name: Remediate
  ansible.builtin.import_playbook: ../../examples/monitoring/remediate.yml

- name: Score the shipped rules, which must pass the gate
  ansible.builtin.import_playbook: ../../playbooks/score.yml

- name: Score the rules that lack one
  hosts: all
  gather_facts: false
  become: true
  vars:
    whole: "{{ lookup('ansible.builtin.file', decaf_report_dir ~ '/score.json') | from_json }}"
    lacking: "{{ lookup('ansible.builtin.file', decaf_report_dir ~ '/lacking/score.json') | from_json }}"
  tasks:
    - name: Score the second Prometheus
      decaf.gpu.score:
        hosts: "{{ dict(ansible_play_hosts | zip(ansible_play_hosts | map('extract', hostvars, 'decaf_history'))) }}"
        prometheus: http://127.0.0.1:{{ hostvars['gpu-2'].tunnel.stdout }}
        scorecard: "{{ decaf_scorecard }}"
        baseline: "{{ decaf_report_dir }}/score.json"
        dest: "{{ decaf_report_dir }}/lacking"
      run_once: true  # noqa: run-once[task]

    - name: Expect exactly that rule's fault to be missed, and the reset to be the right step
      ansible.builtin.assert:
        that:
          - whole.passed and whole.totals.found == whole.totals.faults == 16
          - whole.totals.false_alarms == whole.totals.wrong_gpu == 0
          - whole.by_alert | length == 11  # Every rule but GpuExporterDown.
          - whole.faults | selectattr('repair', 'eq', 'right') | map(attribute='fault') == ['gsp-exception']
          - whole.steps | rejectattr('verdict', 'eq', 'support') | map(attribute='verdict') == ['cured']
          - lacking.passed is false
          - lacking.faults | rejectattr('detection', 'eq', 'found') | map(attribute='fault') == ['overheat']
          - "'overheat: found 0 of 1, was 1 of 1' in lacking.regressions"
        fail_msg: "{{ [whole.by_alert, whole.steps, lacking.regressions] | to_json }}"
        quiet: true
      run_once: true  # noqa: run-once[task]

    - name: Stop the monitoring
      ansible.builtin.shell: |
        set -eu
        systemctl stop drill-prometheus nvitop-exporter
        rm -r /run/drill /run/systemd/system/nvitop-exporter.service
        systemctl daemon-reload
      changed_when: true
