---
# Installs `conda_programs` on the host, from the `conda_packages` of conda-forge.
- name: Fetch programs that Debian lacks
  ansible.builtin.command:
    argv: "{{ ['micromamba', 'create', '-qy', '-c', 'conda-forge', '-p', conda_folder] + conda_packages }}"
    creates: "{{ conda_folder }}/bin/{{ conda_programs | last }}"
  delegate_to: localhost
  become: false

- name: Install them
  ansible.builtin.copy:
    src: "{{ conda_folder }}/bin/{{ item }}"
    dest: /usr/local/bin/
    mode: "0755"
  loop: "{{ conda_programs }}"
