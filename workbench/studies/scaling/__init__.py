"""What more replicas buy: measured here, read from a cluster, or projected."""
