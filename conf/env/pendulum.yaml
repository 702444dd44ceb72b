name: pendulum
_target_: worldsweep.envs.pendulum.Pendulum
resolution: 64
