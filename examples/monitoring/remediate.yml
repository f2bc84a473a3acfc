---
# Resets each GPU that Prometheus, at remediate_prometheus, finds unreadable.
- name: Reset the GPUs that alerts name
  hosts: "{{ lookup('decaf.gpu.play_hosts') }}"
  strategy: "{{ lookup('decaf.gpu.linear_strategy') }}"  # So that Prometheus is asked once.
  gather_facts: false
  become: true
  vars:
    remediate_holders: [nvitop-exporter, nvidia-persistenced]
    remediate_gpus: >-
      {{ remediate_alerts.json.data.alerts | selectattr('state', 'eq', 'firing') | map(attribute='labels')
         | selectattr('alertname', 'eq', 'GpuUnreadable') | selectattr('hostname', 'eq', inventory_hostname)
         | map(attribute='index') }}
  tasks:
    - name: Ask what is firing
      ansible.builtin.uri:
        url: "{{ remediate_prometheus }}/api/v1/alerts"
      delegate_to: localhost
      become: false
      run_once: true  # noqa: run-once[task]
      register: remediate_alerts

    - name: Reset them
      when: remediate_gpus | length > 0
      block:
        - name: Stop what holds the GPUs
          ansible.builtin.systemd_service:
            name: "{{ item }}"
            state: stopped
          loop: "{{ remediate_holders }}"

        - name: Reset each
          ansible.builtin.command: timeout 60 nvidia-smi --gpu-reset --id={{ item | int }}
          loop: "{{ remediate_gpus }}"
          changed_when: true
      always:
        - name: Start them again
          ansible.builtin.systemd_service:
            name: "{{ item }}"
            state: started
          loop: "{{ remediate_holders | reverse }}"
