---
# Copies nvidia-ml-py and the program `client_program` to /run/decaf-client.
- name: Find nvidia-ml-py on the controller
  ansible.builtin.command:
    argv: ["{{ ansible_playbook_python }}", -c, "import pynvml; print(pynvml.__file__)"]
  delegate_to: localhost
  become: false
  run_once: true  # noqa: run-once[task]
  changed_when: false
  register: pynvml

- name: Copy the client
  ansible.builtin.copy:
    src: "{{ item }}"
    dest: /run/decaf-client/
    mode: "0644"
    directory_mode: "0755"
  loop: ["{{ pynvml.stdout }}", "{{ client_program }}"]
