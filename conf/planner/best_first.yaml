name: best_first
_target_: worldsweep.planners.tree.BestFirst
budget: 5 # model calls for each decision
