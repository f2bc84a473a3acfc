---
- name: Give the host its scheduler
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Install it
      ansible.builtin.import_tasks: ../shared/tasks/conda.yml
      vars:
        conda_folder: /var/cache/decaf-lab/conda-kubernetes
        conda_packages: [etcd=3.4.16, kubernetes-server=1.34.3, kubernetes-node=1.34.3, kubernetes-client=1.34.3]
        conda_programs: [etcd, kube-apiserver, kubelet, kubectl]

    - name: Start it
      ansible.builtin.import_tasks: ../shared/tasks/script.yml
      vars:
        verify_script: setup.sh

    - name: Build the image
      ansible.builtin.script: ../shared/files/make-image.sh

- name: Take the snapshot
  ansible.builtin.import_playbook: ../shared/prepare.yml
