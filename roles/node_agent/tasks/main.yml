---
- name: Render the configuration
  ansible.builtin.import_tasks: render.yml

- name: Run the service
  ansible.builtin.import_tasks: service.yml
