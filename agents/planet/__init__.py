"""PlaNet (Hafner et al. 2019), with the augmentations of van Bree (2021)."""
