# @package _global_
defaults:
  - /env: counting
  - /planner: none

steps: 10
agent:
  name: scripted
  _target_: toys.Scripted
