name: puck
_target_: puck.Puck
friction: 0.05
