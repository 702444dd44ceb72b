# The DeepMind Control Suite. An episode has 1,000 steps, and never terminates.
name: dmc
_target_: worldsweep.envs.dmc.Dmc
_family_: gym # agents then take their general defaults, and not those tuned for our environments
task: ??? # named as in published scores, such as walker-walk, cup-catch or finger-turn-hard
action_repeat: 2 # the steps for which an agent holds each action. steps= counts them all
pixels: false # observe frames, and not the state
with_state: false # with pixels: observe the state too, as a vector beside the frames
resolution: 64
camera: null # null is the published one: 2 for the quadruped, and otherwise 0
fast_rendering: false # true leaves out shadows and antialiasing, which the published frames have
frame_stack: 1 # the agent sees the observations of this many decisions, oldest first
horizon: null # steps after which an episode is cut short; null is 1,000
wrappers: [] # Gymnasium's or your own, innermost first, each a class or {_target_: class, option: value}
processes: 1 # among which simultaneous episodes are shared out, for a slow simulator
