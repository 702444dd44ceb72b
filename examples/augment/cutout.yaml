name: cutout
_target_: cutout.Cutout
share: 0.25 # of the frame's side
