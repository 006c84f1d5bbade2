"""PyTorch compiles functions from their source or their bytecode, and may never start them."""

import pytest

pytestmark = pytest.mark.slow


# Recent releases no longer export `torch.jit.script`.
@pytest.mark.parametrize("compiler", ["torch.jit._script.script", "torch.compile(backend='eager')"])
def test_compiled_code_counts_and_the_rest_does_not(project, compiler):
    project.write(
        "lib.py",
        f"""
        import torch
        def step(x): return 2 * x
        @{compiler}
        def kernel(x): return step(x) + 1
        def plot(): return "old"
        """,
    )
    project.write("exp.py", "import unstale, torch, lib\nunstale.record('y', lib.kernel(torch.ones(1)).item())")
    project.python("exp.py")
    project.edit("lib.py", "old", "new")
    assert project.states() == {"exp": "cosmetic"}
    project.edit("lib.py", "2 * x", "3 * x")
    assert project.states() == {"exp": "stale"}
    assert "lib.py::step" in project.unstale("status", code=None).stdout
