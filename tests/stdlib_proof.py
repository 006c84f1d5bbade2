"""Checks the encoding against this interpreter's parser on its standard library. Arguments: RUFF [SAMPLE SIZE].

Prints counts as JSON, with a list of faults: a hash that `ast.unparse` or `ruff format` moved, or two statements that
`ast` tells apart and that hash alike.
"""

import ast
import json
import random
import subprocess
import sys
import sysconfig
import tempfile
import warnings
from collections import Counter
from pathlib import Path

from unstale._native import unit_hashes


def is_blank(node):
    value = node.value if isinstance(node, ast.Expr) else None
    return isinstance(node, ast.Pass) or (isinstance(value, ast.Constant) and isinstance(value.value, str))


def deleted(targets):
    return [leaf for it in targets for leaf in (deleted(it.elts) if isinstance(it, ast.Tuple) else [it])]


def meaning(node):
    """What `ast` holds, less what the encoding leaves out on purpose."""
    if isinstance(node, list):
        return tuple(meaning(item) for item in node if not is_blank(item))
    if isinstance(node, ast.Delete):
        return "Delete", meaning(deleted(node.targets))
    if isinstance(node, ast.AST):
        return type(node).__name__, *(meaning(value) for name, value in ast.iter_fields(node) if name != "kind")
    return hex(node) if type(node) is int else ascii(node)


class Proof:
    def __init__(self):
        self.counts, self.faults, self.meanings = Counter(), [], {}

    def same_hashes(self, how, name, before, after):
        self.counts[f"{how} units"] += len(before)
        self.faults += [f"{how} moves {name}::{unit}" for unit in {unit for unit, _ in set(before) ^ set(after)}]

    def no_collisions(self, name, tree):
        """Each statement, at any depth, is hashed as the body of a function."""
        statements = [node for node in ast.walk(tree) if isinstance(node, ast.stmt) and not is_blank(node)]
        wrapper = ast.parse("def f(): pass").body[0]
        for statement in statements:
            wrapper.body = [statement]
            text = ast.unparse(wrapper)
            try:
                known = hash(meaning(ast.parse(text).body))
            except SyntaxError:
                self.counts["statements that ast.unparse breaks"] += 1
                continue
            self.counts["statements"] += 1
            if self.meanings.setdefault(unit_hashes(text.encode())[1][1], known) != known:
                self.faults.append(f"{name}:{statement.lineno} collides")

    def file(self, name, source, formatted):
        try:
            tree = ast.parse(source)
        except (SyntaxError, ValueError):
            self.counts["files that CPython refuses"] += 1
            return
        self.counts["files"] += 1
        try:
            hashes = unit_hashes(source)
            self.same_hashes("ast.unparse", name, hashes, unit_hashes(ast.unparse(tree).encode()))
            if meaning(ast.parse(formatted)) == meaning(tree):
                self.same_hashes("ruff format", name, hashes, unit_hashes(formatted))
            else:
                self.counts["files whose meaning ruff changes"] += 1
            self.no_collisions(name, tree)
        except SyntaxError as error:
            self.faults.append(f"{name}: {error}")


def main(ruff, sample=None):
    warnings.simplefilter("ignore")
    sys.setrecursionlimit(20_000)
    root, proof = Path(sysconfig.get_path("stdlib")), Proof()
    paths = sorted(path for path in root.rglob("*.py") if "site-packages" not in path.parts)
    paths = random.Random(0).sample(paths, int(sample)) if sample else paths
    with tempfile.TemporaryDirectory() as scratch:
        copies = [Path(scratch, f"{at}.py") for at in range(len(paths))]
        for path, copy in zip(paths, copies, strict=True):
            copy.write_bytes(path.read_bytes())
        subprocess.run([ruff, "format", "--isolated", "--no-cache", "--line-length=60", scratch], capture_output=True)
        for path, copy in zip(paths, copies, strict=True):
            proof.counts["files reformatted"] += path.read_bytes() != copy.read_bytes()
            proof.file(path.relative_to(root), path.read_bytes(), copy.read_bytes())
    print(json.dumps({**proof.counts, "distinct statements": len(proof.meanings), "faults": proof.faults}))


if __name__ == "__main__":
    main(*sys.argv[1:])
