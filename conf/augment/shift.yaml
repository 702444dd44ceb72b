name: shift
_target_: worldsweep.augment.shift.Shift
pad: ${when:${agent.name},tdmpc2,3,4} # pixels: the most that a frame moves along each axis
