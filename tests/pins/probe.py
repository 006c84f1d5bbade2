"""Prints, for each project folder given, its entry's digest before and after use, its answer and its pin.

Each folder holds `core.py` with `entry`, or with `ENTRIES["e"]`; and perhaps `shared.py` with `evaluate(entry, x)`.
"""

import contextlib
import json
import os
import sys
import traceback

import unstale


def probe(folder):
    os.chdir(folder)
    sys.path.insert(0, folder)
    import core

    shared = [__import__("shared")] if os.path.exists("shared.py") else []
    entries = core.ENTRIES if hasattr(core, "ENTRIES") else {"e": core.entry}

    def registry():
        return unstale.Registry("case", entries=entries, outputs=lambda _: ["value"], shared=shared, uses=list)

    kept = registry()
    pin = kept.pin(["e"])
    with contextlib.redirect_stdout(sys.stderr):
        answers = [shared[0].evaluate(entries["e"], x) if shared else entries["e"](x) for x in (3, 4, 3)]
    digests = [pin.engine_digest, kept.digest(["e"]), registry().digest(["e"])]
    return {"digests": digests, "answer": repr(answers), "pin": pin.to_json()}


for name in sys.argv[1].split():
    __import__(name)
for folder in sys.argv[2:]:
    if os.fork() == 0:
        try:
            result = probe(folder)
        except BaseException:
            result = {"error": traceback.format_exc()}
        print(json.dumps(result), flush=True)
        os._exit(0)
    os.wait()
