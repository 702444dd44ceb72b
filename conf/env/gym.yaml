name: gym
_target_: worldsweep.envs.gym.Gym
_family_: gym # agents then take their general defaults, and not those tuned for our environments
id: ??? # any registered Gymnasium or MiniGrid environment; module:Id imports the module first
kwargs: {} # for its constructor, such as env.kwargs.g=5
pixels: false # observe its rendered frames, and not its own observations
with_state: false # with pixels: observe its own observations too, as a vector beside the frames
resolution: 64 # to which frames and pictures are scaled
frame_stack: 1 # the agent sees the observations of this many decisions, oldest first
action_repeat: 1 # the steps for which an agent holds each action. steps= counts them all
wrappers: [] # Gymnasium's or your own, innermost first, each a class or {_target_: class, option: value}
processes: 1 # among which simultaneous episodes are shared out, for a slow simulator
horizon: null # steps after which an episode is cut short; null is the environment's own limit
cut_at: 10000 # steps, where it has no limit. A report says how many episodes that cut short
own_limit: true # heed the limits that Atari and DeepMind Control keep to themselves
flatten: false # true makes one vector of boolean planes, of pictures in floats, and of a Dict with pictures
seed_bits: 31 # of each episode's seed; or 63
view: full # of a MiniGrid: full, the whole grid; or partial, what lies ahead of the agent
mission: true # of a MiniGrid whose missions vary: show it, and what is carried, in one more column of cells
