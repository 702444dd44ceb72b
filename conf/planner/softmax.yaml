name: softmax
_target_: worldsweep.planners.softmax.Softmax
temperature: 0.05 # on log Q
