---
- name: Give the hosts containerd as sites have it, and an image
  hosts: all
  gather_facts: false
  become: true
  vars:
    tools: /var/cache/decaf-lab/go-tools-1
  tasks:
    - name: Build crictl and containerd 2, which Debian lacks
      ansible.builtin.command:
        cmd: go install -trimpath -ldflags=-s -tags=no_btrfs,no_devmapper,no_zfs {{ item }}
        creates: "{{ tools }}/{{ item | basename | regex_replace('@.*') }}"
      environment: {GOBIN: "{{ tools }}", CGO_ENABLED: "0"}
      loop:
        - sigs.k8s.io/cri-tools/cmd/crictl@v1.37.0
        - github.com/containerd/containerd/v2/cmd/containerd@v2.4.2
        - github.com/containerd/containerd/v2/cmd/containerd-shim-runc-v2@v2.4.2
      delegate_to: localhost
      become: false
      run_once: true  # noqa: run-once[task]

    - name: Install the programs
      ansible.builtin.copy:
        src: "{{ item }}"
        dest: /usr/local/bin/
        mode: "0755"
      loop: "{{ ['cri-run', tools ~ '/crictl'] + ([] if config_version | default(0) == 2 else newer) }}"
      vars:
        folder: "{{ lookup('ansible.builtin.env', 'DECAF_CONTAINERD') or tools }}"
        newer: [lab-runc, "{{ folder }}/containerd", "{{ folder }}/containerd-shim-runc-v2"]

    - name: Write the config
      ansible.builtin.copy:
        src: config-{{ config_version }}.toml
        dest: /etc/containerd/config.toml
        mode: "0640"
      when: config_version is defined

    - name: Start containerd  # noqa: risky-shell-pipe
      ansible.builtin.shell: |
        set -eu
        echo 'runtime-endpoint: unix:///run/containerd/containerd.sock' >/etc/crictl.yaml
        printf 'version = {{ config_version | default(2) }}\n[debug]\nlevel = "warn"\n' >/etc/containerd/site.toml
        {{ '' if config_version is defined else 'rm -r /etc/containerd' }}
        sed "s,^ExecStart=.*,ExecStart=$(command -v containerd)," /usr/lib/systemd/system/containerd.service \
            >/etc/systemd/system/containerd.service
        systemctl daemon-reload
        systemctl start containerd
      changed_when: true

    - name: Build the image
      ansible.builtin.script: ../shared/files/make-image.sh

- name: Take the snapshot
  ansible.builtin.import_playbook: ../shared/prepare.yml
