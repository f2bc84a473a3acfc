---
- name: Give the host its scheduler
  hosts: all
  gather_facts: false
  become: true
  vars:
    plugin_module: github.com/NVIDIA/k8s-device-plugin/cmd
    plugin_version: v0.20.2
    plugin_folder: /var/cache/decaf-lab/device-plugin-{{ plugin_version }}
  tasks:
    - name: Install it
      ansible.builtin.import_tasks: ../shared/tasks/conda.yml
      vars:
        conda_folder: /var/cache/decaf-lab/conda-kubernetes
        conda_packages: [etcd=3.4.16, kubernetes-server=1.34.3, kubernetes-node=1.34.3, kubernetes-client=1.34.3]
        conda_programs: [etcd, kube-apiserver, kubelet, kubectl]

    - name: Build NVIDIA's device plugin and feature discovery
      ansible.builtin.command:
        argv: [go, install, -trimpath, -ldflags=-s, "{{ plugin_module }}/nvidia-device-plugin@{{ plugin_version }}",
               "{{ plugin_module }}/gpu-feature-discovery@{{ plugin_version }}"]
        creates: "{{ plugin_folder }}/gpu-feature-discovery"
      environment: {GOBIN: "{{ plugin_folder }}", CGO_ENABLED: "1"}
      delegate_to: localhost
      become: false

    - name: Install them
      ansible.builtin.copy:
        src: "{{ plugin_folder }}/{{ item }}"
        dest: /usr/local/bin/
        mode: "0755"
      loop: [nvidia-device-plugin, gpu-feature-discovery]

    - name: Start it
      ansible.builtin.import_tasks: ../shared/tasks/script.yml
      vars:
        verify_script: setup.sh

    - name: Build the image
      ansible.builtin.script: ../shared/files/make-image.sh

- name: Take the snapshot
  ansible.builtin.import_playbook: ../shared/prepare.yml
