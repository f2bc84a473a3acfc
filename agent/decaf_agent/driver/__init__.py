"""What the kernel driver would do: count its holders, load its modules and bind its GPUs."""
