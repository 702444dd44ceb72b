name: best_first
_target_: worldsweep.planners.tree.BestFirst
budget: 5 # model calls for each decision
# Scales a state's worth, for each time that the episode has been in it. 1 is the paper's search.
revisit: ${when:${recipe},paper,1.0,${when:${agent.name},noset,1.0,0.7}}
