"""Replay successive releases of real libraries, and count wrong verdicts. Exits 1 if a changed result passed.

A release bundles many commits, so it is also cut into smaller steps, each applied alone to the release before it:
one file, and one hunk, which is a run of changed statements or methods with the imports and helpers that came with it.
"""

import argparse
import ast
import difflib
import itertools
import random
import re
import sys

from mutate import parses
from trial import LIBRARIES, Score, Trial, add_options, release


def pieces(text):
    """The text, cut after each top-level statement and each member of a class."""
    lines, top = text.splitlines(keepends=True), ast.parse(text).body
    members = [member for node in top if isinstance(node, ast.ClassDef) for member in node.body]
    cuts = sorted({0, len(lines), *(node.end_lineno for node in top + members)})
    return ["".join(lines[start:end]) for start, end in itertools.pairwise(cuts)]


def hunks(old, new):
    """Each text that one hunk makes of `old`, with the line where the hunk starts."""
    before, after = pieces(old), pieces(new)
    changes = [it[1:] for it in difflib.SequenceMatcher(None, before, after, False).get_opcodes() if it[0] != "equal"]
    known = set(re.findall(r"\w+", "".join(re.findall(r"^\s*(?:def|class|import|from) .*|^\w+ =", old, re.M))))
    texts = {change: "".join(after[change[2] : change[3]]) for change in changes}
    binding = r"^\s*(?:def|class|import|from \S+ import) \(?([\w, ]+)|^(\w+)(?::.*)? ="
    brings = {it: set(re.findall(r"\w+", str(re.findall(binding, text, re.M)))) - known for it, text in texts.items()}
    for change in changes:
        words = set(re.findall(r"\w+", texts[change]))
        result = list(before)
        for other in reversed([it for it in changes if it == change or brings[it] & words]):
            result[other[0] : other[1]] = [texts[other]]
        yield "".join(before[: change[0]]).count("\n") + 1, "".join(result)


def steps(old, new, most, rng):
    """The release, and at most `most` of its files and of its hunks, each as its size, its label and the edit."""
    changed = {path: new.get(path) for path in sorted(old.keys() | new.keys()) if old.get(path) != new.get(path)}
    added = {path: text for path, text in changed.items() if path not in old}
    edited = [path for path, text in changed.items() if path in old and text is not None]
    yield "release", "", changed
    files = rng.sample(edited, min(most, len(edited)))
    for path in files:
        yield "file", path, {**added, path: new[path]}
    small = [(path, line, text) for path in files for line, text in hunks(old[path], new[path])]
    for path, line, text in rng.sample(small, min(most, len(small))):
        if parses(text):
            yield "hunk", f"{path}:{line}", {**added, path: text}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_options(parser)
    parser.add_argument("--steps", type=int, default=12, help="the most files, and hunks, of each release")
    options = parser.parse_args()
    score = Score(options.show)
    for library in options.libraries or LIBRARIES:
        for old, new in itertools.pairwise(LIBRARIES[library]["releases"]):
            with Trial(library, old, options.peer) as trial:
                rng = random.Random(f"{options.seed} {new}")
                for size, label, edit in steps(trial.files, release(library, new), options.steps, rng):
                    score.add(f"{size}: {library}", f"{library} {new} {size} {label}", trial.judge(edit))
    score.print()
    return 1 if score.total()["missed"] else 0


if __name__ == "__main__":
    sys.exit(main())
