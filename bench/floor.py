"""How far `status` is from the least that its work could cost: starting a process, `stat`, and reading the bytes.

python bench/floor.py
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BIN = Path(sys.executable).parent
ROUNDS, FILES, FOLDERS = 15, 50_000, 100
CORES = os.cpu_count()
# Each floor is the system's own tools, on every core.
EACH_FOLDER = f"ls -d data/* | xargs -P {CORES} -n {FOLDERS // CORES}"
STAT_ALL = f"{EACH_FOLDER} sh -c 'find \"$@\" -size +1G' sh"
READ_ALL = f"{EACH_FOLDER} grep -rlF 'not in any file' || true"
PIECE = 1024 // CORES * 4
READ_BIG = f"seq 0 {PIECE} 4095 | xargs -P {CORES} -I@ dd if=big.bin of=/dev/null bs=256K skip=@ count={PIECE}"


def medians(root, floor, cold):
    """Milliseconds for the floor and for `status`, which take turns."""

    def timed(command):
        if cold:
            shutil.rmtree(root / ".unstale/cache", ignore_errors=True)
        start = time.perf_counter()
        subprocess.run(command, cwd=root, shell=isinstance(command, str), check=True, capture_output=True)
        return (time.perf_counter() - start) * 1000

    rounds = [(timed(floor), timed([BIN / "unstale", "status"])) for _ in range(ROUNDS + 1)]
    return [statistics.median(times) for times in zip(*rounds[1:], strict=True)]


def main(root):
    (root / "unstale.toml").write_text("")
    for n in range(FILES):
        (root / f"data/{n % FOLDERS}").mkdir(parents=True, exist_ok=True)
        (root / f"data/{n % FOLDERS}/{n}.bin").write_bytes(os.urandom(2000))
    with open(root / "big.bin", "wb") as big:
        big.writelines(os.urandom(1 << 20) for _ in range(1024))
    os.sync()
    time.sleep(2)  # younger files are hashed again each time
    print("| `status` on | Its floor | Floor | `status` | Ratio |\n|---|---|---|---|---|")
    for work, path, least, floor, cold in [
        ("one small run", "unstale.toml", "starting `true`", [shutil.which("true")], False),
        ("50,000 files, warm", "data", "`stat` of each, by `find`", STAT_ALL, False),
        ("50,000 files, with no cache", "data", "reading each, by `grep`", READ_ALL, True),
        ("1 GiB, with no cache", "big.bin", "reading it without hashing, by `dd`", READ_BIG, True),
    ]:
        (root / "exp.py").write_text(f"import unstale\nunstale.input({path!r})\n")
        subprocess.run([sys.executable, "exp.py"], cwd=root, check=True)
        lowest, ours = medians(root, floor, cold)
        print(f"| {work} | {least} | {lowest:.1f} ms | {ours:.1f} ms | {ours / lowest:.1f}x |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
