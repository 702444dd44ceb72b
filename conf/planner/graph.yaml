name: graph
_target_: worldsweep.planners.graph.GraphSearch
budget: 4000 # the most model calls in one search
searches: 4 # budgets that an episode may use up; after that it looks only one step ahead
evidence: 4 # times that a step must lead to the same unexpected state before that overrules the model
