name: mirror_translate
_target_: worldsweep.augment.translate.MirrorTranslate
probability: 0.5 # of the mirror
