#!/usr/bin/env bash
# Builds the wheel, and sweeps and reports with it in a new environment outside the checkout.
# That environment borrows the dependencies from .venv, since torch takes minutes to install.
set -euo pipefail
project=$(cd "$(dirname "$0")/.." && pwd)
python=$project/.venv/bin/python
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# From a copy, because setuptools would pack whatever an earlier build left in build/.
mkdir "$scratch/source"
git -C "$project" ls-files -z --cached --others --exclude-standard |
  tar -C "$project" --null --ignore-failed-read -T - -c | tar -C "$scratch/source" -x
cd "$scratch"
"$python" -m pip wheel --quiet --no-deps ./source
rm -r source
"$python" -m venv --without-pip venv
"$python" -m pip --python venv install --quiet --no-deps --no-compile worldsweep-*.whl
where='import sysconfig; print(sysconfig.get_path("purelib"))'
"$python" -c "$where" >"$(venv/bin/python -c "$where")/borrowed.pth"
venv/bin/python -c 'import sys, worldsweep.runner as runner; assert runner.__file__.startswith(sys.prefix)'

venv/bin/worldsweep -m study=wheel recipe=smoke fast=false env=gym env.id=CartPole-v1 agent=planet,random seed=0,1
venv/bin/worldsweep report results/wheel
test "$(grep -c ',CartPole-v1,' results/wheel/report/scores.csv)" = 4
test -s results/wheel/report/index.html
