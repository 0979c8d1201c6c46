"""What lies under `socket`, `select` and `ssl`: the node's streams, behind file descriptors of our own."""
