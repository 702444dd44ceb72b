name: mppi
_target_: mppi.Mppi
horizon: 12
candidates: 128
std: 0.5 # of the noise, as a share of the range of an action
temperature: 0.2 # in standard deviations of the candidates' returns
