name: mirror
_target_: worldsweep.augment.mirror.Mirror
probability: 0.5
