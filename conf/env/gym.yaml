name: gym
_target_: worldsweep.envs.gym.Gym
id: ??? # any registered Gymnasium or MiniGrid environment; module:Id imports the module first
kwargs: {} # for its constructor, such as env.kwargs.g=5
pixels: false # observe its rendered frames, and not its own observations
resolution: 64 # to which frames and pictures are scaled
horizon: null # steps after which an episode is cut short; null is the environment's own, or else 1000
view: full # of a MiniGrid: full, the whole grid; or partial, what lies ahead of the agent
