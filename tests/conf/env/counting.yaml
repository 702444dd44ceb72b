name: counting
_target_: toys.Counting
horizon: 12
shortest: 12
