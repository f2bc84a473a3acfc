---
- name: Converge the IMEX archive
  tags: [imex]
  decaf.gpu.imex_archive:
    root: "{{ imex_root }}"
    state: "{{ imex_state }}"
    src: "{{ imex_archive }}"
    url: "{{ imex_url }}"
    sha256: "{{ imex_sha256 }}"
    dest: "{{ imex_provided_dir }}"
    timeout: "{{ imex_download_timeout }}"
  register: imex_supplied
