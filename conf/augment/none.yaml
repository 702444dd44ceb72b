name: none
_target_: worldsweep.augment.base.Augmentation
