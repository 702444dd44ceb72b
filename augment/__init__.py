"""Augmentations of batches of sequences, applied on the device."""
