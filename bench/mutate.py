"""Make seeded edits to real libraries, run them again, and count wrong verdicts. Exits 1 if a changed result passed."""

import argparse
import ast
import itertools
import random
import sys

from edits import KINDS, Source
from trial import LIBRARIES, Score, Trial, add_options


def parses(text):
    try:
        return bool(ast.parse(text))
    except SyntaxError:
        return False


def edits(files, seed):
    """Distinct edits, the kinds taking turns, each as its kind, its label and the new text."""
    sources = {path: Source(text) for path, text in files.items()}
    queues = []
    for kind, make in KINDS.items():
        found = [(kind, path, splices) for path, source in sources.items() for splices in make(source)]
        random.Random(f"{seed} {kind}").shuffle(found)
        queues.append(found)
    for kind, path, splices in filter(None, itertools.chain.from_iterable(itertools.zip_longest(*queues))):
        text = sources[path].apply(splices)
        start, _, new = splices[0]
        line = sources[path].text.count(b"\n", 0, start) + 1
        if text != files[path] and parses(text):
            yield kind, f"{kind}, {path}:{line} {new.strip()[:50]!r}", {path: text}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_options(parser)
    parser.add_argument("--edits", type=int, default=300, help="for each library")
    options = parser.parse_args()
    score = Score(options.show)
    for library in options.libraries or [name for name, it in LIBRARIES.items() if not it.get("replay_only")]:
        with Trial(library, LIBRARIES[library]["releases"][-1], options.peer) as trial:
            for kind, label, edit in itertools.islice(edits(trial.files, options.seed), options.edits):
                score.add(kind, label, trial.judge(edit))
    score.print()
    return 1 if score.total()["missed"] else 0


if __name__ == "__main__":
    sys.exit(main())
