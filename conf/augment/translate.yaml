name: translate
_target_: worldsweep.augment.translate.Translate
