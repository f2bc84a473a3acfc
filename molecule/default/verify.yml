---
- name: Start an unmodified client on each host
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Choose the first two hosts, and GPU 0 on each
      ansible.builtin.set_fact:
        victims: "{{ groups.all[:2] }}"
        decaf_faults: "{{ [{'gpu': 0, 'mode': 'lost', 'xid': 79}] if inventory_hostname in groups.all[:2] else [] }}"

    - name: Copy the client
      ansible.builtin.import_tasks: ../shared/tasks/client.yml
      vars:
        client_program: ../shared/files/watcher.py

    - name: Start it unprivileged, with an empty environment
      ansible.builtin.command: >-
        systemd-run --unit=decaf-watcher --collect --uid=nobody --property=RuntimeDirectory=decaf-watcher
        env -i /usr/bin/python3 /run/decaf-client/watcher.py /run/decaf-watcher/seen.json
      changed_when: true

    - name: Note its pid  # noqa: command-instead-of-module
      ansible.builtin.command: systemctl show --property=MainPID --value decaf-watcher
      changed_when: false
      register: watcher_pid

    - name: Expect healthy GPUs
      ansible.builtin.import_tasks: tasks/expect.yml
      vars: {lost: [], xids: []}

    - name: Ask the node, with no privileges
      decaf.gpu.node_info:
      become: false
      register: node

    - name: Read the local facts
      ansible.builtin.setup:
        gather_subset: ["!all", "!min", local]

    - name: Expect the GPUs that the inventory describes
      ansible.builtin.assert:
        that:
          - client.uuids == node.gpus | map(attribute='uuid') | list
          - client.uuids | length == node_agent_gpu_count | default(node.gpus | length) | int
          - client.driver_version == node_agent_driver_version | default(node.driver_version)
          - ansible_facts.ansible_local.decaf.simulated
        quiet: true
      vars:
        client: "{{ seen.stdout | from_json }}"

- name: Lose the GPUs
  ansible.builtin.import_playbook: ../../playbooks/inject.yml

- name: Expect exactly those clients to see it
  hosts: all
  gather_facts: false
  tasks:
    - name: Expect one Xid and one lost GPU
      ansible.builtin.import_tasks: tasks/expect.yml
      vars: {lost: [0], xids: [79]}

- name: Inject the same again
  ansible.builtin.import_playbook: ../../playbooks/inject.yml

- name: Crash the agents
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Expect the second injection to have changed nothing
      ansible.builtin.assert:
        that: decaf_injected is not changed
        quiet: true

    - name: Kill the agent, and wait for the next one to be ready
      ansible.builtin.shell: |
        set -eu
        agent() { systemctl show --property=MainPID --value node-agent; }
        killed=$(agent)
        kill -9 "$killed"
        for _ in $(seq 300); do
            [ "$(agent)" != "$killed" ] && systemctl -q is-active node-agent && exit 0
            sleep 0.1
        done
        exit 1
      changed_when: true

    - name: Expect a new client to find the fault too
      ansible.builtin.command: nvidia-smi -L
      become: false
      changed_when: false
      register: listed
      failed_when: listed.rc != (15 if inventory_hostname in victims else 0)

    - name: Expect the fault to hold, with no second Xid
      ansible.builtin.import_tasks: tasks/expect.yml
      vars: {lost: [0], xids: [79]}

- name: Heal
  ansible.builtin.import_playbook: ../../playbooks/heal.yml

- name: Expect the same clients to recover
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Expect no lost GPU
      ansible.builtin.import_tasks: tasks/expect.yml
      vars: {lost: [], xids: [79]}

    - name: Stop the client
      ansible.builtin.systemd_service:
        name: decaf-watcher
        state: stopped

    - name: Remove it
      ansible.builtin.file:
        path: /run/decaf-client
        state: absent
