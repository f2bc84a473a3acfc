---
# decaf_campaign is a file on the controller, the name of an example, or the campaign itself.
# --check prints the plan. docs/campaigns.md has the other variables.
- name: Run a campaign
  hosts: "{{ lookup('decaf.gpu.play_hosts') }}"
  strategy: "{{ lookup('decaf.gpu.linear_strategy') }}"
  gather_facts: false
  become: true
  vars:
    decaf_is_start: "{{ decaf_campaign_state | default('present') == 'present' }}"
  tasks:
    - name: Check the variables
      tags: [always]
      decaf.gpu.variables:
        playbook: campaign
      run_once: true  # noqa: run-once[task]

    - name: Read the campaign
      decaf.gpu.campaign_plan:
        campaign: "{{ decaf_campaign | default('') }}"
        seed: "{{ decaf_seed | default('') }}"
      run_once: true  # noqa: run-once[task]
      register: decaf_read

    - name: Call it off
      decaf.gpu.campaign:
        root: "{{ decaf_root | default('/') }}"
        name: "{{ decaf_read.name }}"
        state: "{{ decaf_campaign_state }}"
      register: decaf_called_off
      ignore_errors: true  # The delivery is judged below.
      ignore_unreachable: true
      when: not decaf_is_start

    - name: Plan and start it
      when: decaf_is_start
      block:
        - name: Ask each node what it can have
          decaf.gpu.survey_info:
            root: "{{ decaf_root | default('/') }}"
            definitions: "{{ decaf_read.definitions }}"
          register: decaf_surveyed
          ignore_unreachable: true
          failed_when: false

        # Handing out the schedules takes about as long as the survey did.
        - name: Plan
          decaf.gpu.campaign_plan:
            campaign: "{{ decaf_campaign }}"
            seed: "{{ decaf_seed | default('') }}"
            hosts: "{{ answers | decaf.gpu.host_results(ansible_play_hosts_all, ansible_play_hosts) }}"
            lead: "{{ decaf_lead | default(2 + 1.5 * (now().timestamp() - decaf_read.time)) }}"
            strict: "{{ decaf_campaign_strict | default(true) | bool }}"
          run_once: true  # noqa: run-once[task]
          register: decaf_plan
          vars:
            answers: "{{ ansible_play_hosts | map('extract', hostvars, 'decaf_surveyed') }}"

        - name: Print the plan
          ansible.builtin.debug:
            msg: "{{ decaf_plan.table + decaf_plan.summary }}"
          run_once: true  # noqa: run-once[task]

        - name: Give each host its schedule
          decaf.gpu.campaign:
            root: "{{ decaf_root | default('/') }}"
            name: "{{ decaf_plan.name }}"
            schedule: "{{ decaf_plan.schedules[inventory_hostname] }}"
            definitions: "{{ decaf_plan.definitions }}"
            start: "{{ decaf_plan.start }}"
            sent: "{{ now().timestamp() }}"
          register: decaf_handed_out
          ignore_errors: true  # The delivery is judged below.
          ignore_unreachable: true
          when: inventory_hostname in decaf_plan.schedules

    - name: Judge the delivery
      decaf.gpu.campaign_delivery:
        results: "{{ answers | decaf.gpu.host_results(ansible_play_hosts_all, ansible_play_hosts) }}"
        plan: "{{ decaf_plan if decaf_is_start else omit }}"
        strict: "{{ decaf_campaign_strict | default(true) | bool }}"
      run_once: true  # noqa: run-once[task]
      register: decaf_delivery
      vars:
        step: "{{ 'decaf_handed_out' if decaf_is_start else 'decaf_called_off' }}"
        answers: "{{ ansible_play_hosts | map('extract', hostvars, step) }}"

    - name: Take it back, unless every host has its part
      decaf.gpu.campaign:
        root: "{{ decaf_root | default('/') }}"
        name: "{{ decaf_read.name }}"
        state: absent
      ignore_unreachable: true
      when: decaf_is_start and decaf_delivery.fatal and decaf_handed_out is changed

    - name: Fail if something was not delivered
      ansible.builtin.fail:
        msg: "{{ decaf_delivery.msg }}{{ '. It was taken back from the other hosts.' if decaf_is_start else '' }}"
      run_once: true  # noqa: run-once[task]
      when: decaf_delivery.fatal

    - name: Wait for its end
      ansible.builtin.pause:
        seconds: "{{ [1, decaf_delivery.end - now().timestamp() + 2] | max | int }}"
      when: decaf_is_start and decaf_wait | default(false) | bool and not ansible_check_mode
