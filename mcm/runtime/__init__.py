"""Running training: stages, the loop, checkpoints, devices and saved mappings."""
