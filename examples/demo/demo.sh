#!/usr/bin/env bash
# A tour, in a scratch copy of this folder. It stops if any step ends other than as it says.
set -euo pipefail

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp -R "$(dirname "$0")/." "$scratch"
cd "$scratch"
export PYTHONDONTWRITEBYTECODE=1

say() { printf '\n== %s\n' "$*"; }

# expect CODE COMMAND...
expect() {
    local wanted=$1 code=0
    shift
    printf '\n$ %s\n' "$*"
    "$@" || code=$?
    [ "$code" = "$wanted" ] || { echo "demo: expected exit code $wanted, got $code" >&2; exit 1; }
}

# edit FILE OLD NEW
edit() {
    python -c 'import pathlib, sys
file, old, new = pathlib.Path(sys.argv[1]), *sys.argv[2:]
assert old in file.read_text()
file.write_text(file.read_text().replace(old, new))' "$@"
    printf '\n%s:  %s  ->  %s\n' "$@"
}

say "Record three runs. The scripts declare no inputs and no outputs."
for step in prepare train plot; do
    expect 0 unstale run $step -- python $step.py
done
expect 0 unstale ls

say "Find the paper, and write the numbers that it cites."
expect 0 unstale init
expect 0 unstale build
expect 0 unstale trace paper/main.tex:16

say "Editing a comment, or a function that no run executed, passes."
edit models.py "# Each feature gets" "# Every feature gets"
edit models.py "labels == 1" "labels > 0"
expect 0 unstale check
expect 0 unstale why prepare

say "A logic edit is named, and fails the runs that depend on it."
edit models.py "max_iter=1000" "max_iter=5000"
expect 1 unstale check

say "This one cannot move a result, so a person accepts it."
expect 0 unstale accept train --why "the solver converges long before either limit"
expect 0 unstale check

say "The next edit reopens the run."
edit models.py "tol=0.0001" "tol=0.03"
expect 1 unstale check
expect 0 unstale why plot

say "Redo only what is stale, and see what moved."
expect 0 unstale rerun --yes

say "The paper holds the old numbers until it is built, which shows the sentences to read again."
expect 1 unstale check
expect 0 unstale build
expect 0 unstale check
