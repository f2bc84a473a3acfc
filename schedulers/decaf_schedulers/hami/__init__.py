"""A kubelet device plugin for the resources that HAMi schedules."""
