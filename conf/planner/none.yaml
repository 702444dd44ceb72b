name: none
_target_: worldsweep.planners.base.Planner
