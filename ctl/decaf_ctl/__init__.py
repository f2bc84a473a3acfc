"""nvml-mock-ctl: change a simulated GPU node while its clients run."""
