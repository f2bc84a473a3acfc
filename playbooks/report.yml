---
# Writes report.json and report.html in decaf_report_dir on the controller.
- name: Gather the ground truth
  hosts: "{{ lookup('decaf.gpu.play_hosts') }}"
  strategy: "{{ lookup('decaf.gpu.linear_strategy') }}"
  gather_facts: false
  tasks:
    - name: Check the variables
      tags: [always]
      decaf.gpu.variables:
        playbook: report
      run_once: true  # noqa: run-once[task]

    - name: Read each node's journal
      decaf.gpu.history_info:
        root: "{{ decaf_root | default('/') }}"
        since: "{{ decaf_report_since | default('') }}"
        campaign: "{{ decaf_report_campaign | default('') }}"
      register: decaf_history
      ignore_unreachable: true
      failed_when: false

    - name: Write the report
      decaf.gpu.report:
        hosts: "{{ answers | decaf.gpu.host_results(ansible_play_hosts_all, ansible_play_hosts) }}"
        dest: "{{ decaf_report_dir | default('decaf-report') }}"
        title: "{{ decaf_report_title | default(decaf_report_campaign | default('Decaf report')) }}"
        campaign: "{{ decaf_report_campaign | default(omit) }}"
      run_once: true  # noqa: run-once[task]
      register: decaf_report
      vars:
        answers: "{{ ansible_play_hosts | map('extract', hostvars, 'decaf_history') }}"

    - name: Say where it is
      ansible.builtin.debug:
        var: decaf_report.files
      run_once: true  # noqa: run-once[task]
