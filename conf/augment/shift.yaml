name: shift
_target_: worldsweep.augment.shift.Shift
pad: 4 # pixels: the most that a frame moves along each axis
