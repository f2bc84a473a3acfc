---
imex_state: present
imex_root: "{{ decaf_root | default('/') }}"
imex_archive: ""
imex_url: ""
imex_sha256: ""
imex_provided_dir: /opt/mokka/imex
imex_download_timeout: 60
