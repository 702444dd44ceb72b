name: random_search
_target_: worldsweep.planners.tree.RandomSearch
budget: 5 # model calls for each decision
