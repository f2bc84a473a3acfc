"""What runs on Ansible's controller alone. Hosts never get this package."""
