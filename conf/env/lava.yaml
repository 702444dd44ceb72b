name: lava
_target_: worldsweep.envs.lava.batched.Lava
size: 8
height: null # null is the same as size
difficulty: 0.35 # the share of lava between the two edges, give or take 0.05
distraction: false # redraw every cell's colour at each step
slip: 0 # the share of actions that fail, and change nothing
world: null # a number plays that one world in every episode
turn_and_forward: false
key: false
transposed: false # the layout of the OOD tasks
