"""What the controller builds, unpacks and keeps for hosts: above all, the payload."""
