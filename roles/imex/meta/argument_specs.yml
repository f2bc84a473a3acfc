---
argument_specs:
  main:
    short_description: Place NVIDIA's IMEX archive for the agent to stage
    description: The playbook decaf.gpu.site applies this role. Its README has the details.
    options:
      imex_state:
        description: "`absent` removes it."
        type: str
        choices: [present, absent]
        default: present
      imex_root:
        description: "The folder that holds the node. It follows `decaf_root`, and else is `/`."
        type: str
      imex_archive:
        description: "The archive on the controller, or a folder that has it under NVIDIA's name."
        type: str
        default: ""
      imex_url:
        description: "A mirror's URL, in place of NVIDIA's."
        type: str
        default: ""
      imex_sha256:
        description: "The archive's hash, in place of the pinned one."
        type: str
        default: ""
      imex_provided_dir:
        description: "Where it goes on the host."
        type: str
        default: /opt/mokka/imex
      imex_download_timeout:
        description: "Seconds that the controller's download may take."
        type: int
        default: 60
