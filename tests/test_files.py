"""Files that nobody declared: native readers, figures, great numbers of files, and odd ones."""

import os
import sys

import pytest

both_paths = pytest.mark.parametrize("env", [{}, {"UNSTALE_PORTABLE": "1"}], ids=["hook", "portable"])

IMPORTS = "import duckdb, h5py, numpy as np, pandas as pd, polars as pl, pyarrow.csv, safetensors.numpy, sqlite3\n"
# For each file: how it is written, and how it is read.
FORMATS = {
    "a.parquet": ("pd.DataFrame({'x': [N]}).to_parquet(F)", "pd.read_parquet(F)"),
    "b.parquet": ("pl.DataFrame({'x': [N]}).write_parquet(F)", "pl.scan_parquet(F).collect()"),
    "c.parquet": ("duckdb.sql(f\"copy (select {N} x) to '{F}'\")", "duckdb.sql(f\"from '{F}'\").fetchall()"),
    "d.csv": ("pl.DataFrame({'x': [N]}).write_csv(F)", "pyarrow.csv.read_csv(F)"),
    "e.h5": ("with h5py.File(F, 'w') as f: f['x'] = N", "h5py.File(F)['x'][()]"),
    "f.safetensors": ("safetensors.numpy.save_file({'x': np.array([N])}, F)", "safetensors.numpy.load_file(F)"),
    "g.db": (
        "sqlite3.connect(F).executescript(f'create table t{N} (x)')",
        "sqlite3.connect(f'file:{F}?mode=ro', uri=True).execute('select * from sqlite_master').fetchall()",
    ),
    "h.duckdb": (
        "with duckdb.connect(F) as db: db.sql(f'create table t{N} (x int)')",
        "duckdb.connect(F, read_only=True).sql('show tables').fetchall()",
    ),
}


@both_paths
def test_native_readers_and_writers_are_seen(project, env):
    for script, which in [("write.py", 0), ("read.py", 1)]:
        lines = "".join(f"F = {name!r}\n{both[which]}\n" for name, both in FORMATS.items())
        project.write(script, f"{IMPORTS}N = 1\n{lines}")
        project.unstale("run", script[:-3], "--", "python", script, env=env)
    assert {output["path"] for output in project.record("write")["outputs"]} == set(FORMATS)
    assert project.inputs("read") - {"h.duckdb.wal"} == set(FORMATS)
    assert not any(it["hash"] for it in project.record("write").get("inputs", []))
    assert ("not watched here" in str(project.record("read").get("notes"))) == bool(env)
    assert project.states() == {"write": "fresh", "read": "fresh"}
    project.edit("write.py", "N = 1", "N = 2")
    assert project.states() == {"write": "stale", "read": "upstream-stale"}


def test_a_file_that_is_read_and_then_updated_is_an_output(project):
    project.write("x", "1")
    project.unstale("run", "exp", "--", "python", "-c", "open('x').read(), open('x', 'r+').write('22')")
    assert project.inputs("exp") == {it["path"] for it in project.record("exp")["outputs"]} == {"x"}


def test_hashing_a_database_keeps_the_programs_locks(project):
    project.python("-c", "import sqlite3; sqlite3.connect('a.db').execute('create table t (x)')")
    project.write(
        "exp.py",
        """
        import unstale, sqlite3, subprocess, sys, time
        with unstale.run("exp"):
            db = sqlite3.connect("a.db")
            db.execute("begin exclusive")
            time.sleep(0.1)
        unstale.fresh("exp")
        other = "import sqlite3; sqlite3.connect('a.db', timeout=0).execute('select * from t')"
        subprocess.run([sys.executable, "-S", "-c", other])
        """,
    )
    assert "database is locked" in project.python("exp.py").stderr


def test_a_figure_is_an_artifact_with_a_steady_hash(project):
    names = ["a.png", "a.pdf", "a.svg", "a.eps", "pages.pdf"]
    project.write(
        "plot.py",
        f"""
        import matplotlib.pyplot as plt
        from matplotlib.backends.backend_pdf import PdfPages
        plt.scatter([1, 2], [3, 4], c=[0, 1]), plt.colorbar(), plt.bar([1], [2], hatch="/"), plt.title("$x^2$")
        for name in {names[:-1]}:
            plt.savefig(name)
        with PdfPages("pages.pdf") as pages:
            pages.savefig()
        """,
    )
    project.unstale("run", "plot", "--", "python", "plot.py", env={"SOURCE_DATE_EPOCH": "1000000"})
    outputs = project.record("plot")["outputs"]
    assert {it["path"] for it in outputs if it.get("declared")} == set(names)
    project.unstale("run", "plot", "--", "python", "plot.py")
    assert project.record("plot")["outputs"] == outputs
    project.edit("a.svg", "#ffffff", "#fffff0")
    assert project.states() == {"plot": "tampered"}


@pytest.mark.parametrize("count", [5000, pytest.param(100_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("folders", [1, 100])
def test_many_files_give_a_small_record(project, count, folders):
    for folder in range(folders):
        project.write(f"data/{folder}/0.jpg", "1")
        for n in range(count // folders):
            (project.root / f"data/{folder}/{n}.jpg").write_bytes(b"1")
    project.write(
        "exp.py",
        """
        import os
        for folder, _, names in os.walk("data"):
            os.makedirs("out/" + folder)
            for name in names:
                with open(f"{folder}/{name}") as image, open(f"out/{folder}/{name}", "w") as copy:
                    copy.write(image.read())
        """,
    )
    project.unstale("run", "exp", "--", "python", "exp.py")
    assert len(project.read(".unstale/runs/exp.json")) < 15_000
    assert project.states() == {"exp": "fresh"}
    project.write("data/0/7.jpg", "2")
    assert project.states() == {"exp": "stale"}
    project.write("data/0/7.jpg", "1")
    assert project.states() == {"exp": "fresh"}
    project.write("data/0/new.jpg", "1")
    assert project.states() == {"exp": "stale"}


def test_pipes_devices_and_link_loops_neither_hang_nor_hide_a_change(project):
    project.write("data/x.txt", "1")
    project.bash("mkfifo data/pipe feed; ln -s . data/loop; ln -s self data/self; ln -s /dev/zero data/zero")
    project.write(
        "exp.py",
        """
        import unstale, glob, os, threading
        unstale.input("data"), os.path.exists("data/self"), glob.glob("data/*/*.txt"), open("data/zero", "rb").read(1)
        threading.Thread(target=lambda: open("feed", "w").close()).start()
        unstale.record("y", open("feed").read())
        """,
    )
    project.python("exp.py")
    assert project.states() == {"exp": "fresh"}
    assert "feed is a pipe" in str(project.record("exp")["notes"])
    project.bash("rm data/x.txt; mkfifo data/x.txt")
    assert project.states() == {"exp": "stale"}


ODD = ["a b", "new\nline", "-x", "[a]*?", "{a,b}", "%E9", "é", "~", "a::b", 'q"\\']
ODD += [os.fsdecode(b"caf\xe9")] * (sys.platform == "linux")


def test_odd_names_are_followed(project):
    for name in ODD:
        project.write(f"{name}/{name}", "1")
    project.write(
        "exp.py",
        f"""
        import unstale, os
        for n, name in enumerate({ODD!a}):
            with unstale.run(f"read{{n}}"): open(f"{{name}}/{{name}}").read()
            with unstale.run(f"list{{n}}"): os.listdir(os.fsencode(name))
        """,
    )
    project.python("exp.py")
    assert set(project.states().values()) == {"fresh"}
    for name in ODD:
        project.write(f"{name}/{name}", "2")
        project.write(f"{name}/more", "")
    assert list(project.states().values()) == ["stale"] * 2 * len(ODD)


def test_files_at_home_count_without_naming_it_and_credentials_do_not(project, tmp_path):
    for name in ("data/x", ".cache/x", ".ssh/x"):
        project.write(f"../deep/ann-smith/{name}", "1")
    project.write(
        "exp.py",
        """
        import unstale, os
        unstale.record("y", [open(os.path.expanduser(f"~/{name}/x")).read() for name in ("data", ".cache", ".ssh")])
        """,
    )
    project.env["HOME"] = str(tmp_path / "deep/ann-smith")
    project.python("exp.py", tmp_path / "deep/ann-smith/data")
    assert project.inputs("exp") == {"~/data/x"} and "ann-smith" not in project.read(".unstale/runs/exp.json")
    project.write("../deep/ann-smith/data/x", "2")
    assert project.states() == {"exp": "stale"}


def test_settings_exclude_paths_and_track_large_files_by_stat(project):
    project.write("unstale.toml", "[files]\nexclude = ['logs', '*.tmp']\nstat-above-mb = 1")
    for name in ("logs/a", "b.tmp", "logs/declared", "small"):
        project.write(name, "1")
    project.write("large", bytes(2 << 20))
    project.write(
        "exp.py",
        "import unstale\n[open(n).read() for n in 'logs/a b.tmp small large'.split()]\nunstale.input('logs/declared')",
    )
    project.python("exp.py")
    found = {it["path"]: it["by"] for it in project.record("exp")["inputs"]}
    assert found == {"large": "stat", "small": "content", "logs/declared": "content"}


@pytest.mark.parametrize("wrapper", [[], ["unstale", "run", "exp", "--"]], ids=["implicit", "wrapped"])
@pytest.mark.parametrize("count", [1, 200, 4100])
def test_an_input_that_changes_under_the_run_makes_it_stale_at_once(project, wrapper, count):
    for n in range(count):
        project.write(f"data/{n}.txt", "1")
    project.write("edit.txt", f"echo 2 > data/{count - 1}.txt")
    project.write(
        "exp.py",
        f"""
        import unstale, subprocess
        unstale.record("y", [open(f"data/{{n}}.txt").read() for n in range({count})])
        subprocess.run("sh", stdin=open("edit.txt"))
        """,
    )
    project.run(*wrapper, "python", "exp.py")
    assert project.states() == {"exp": "stale"}


def test_one_of_thousands_of_inputs_is_rewritten_in_place(project):
    for n in range(4100):
        project.write(f"data/{n}.txt", "1")
    project.write(
        "exp.py",
        """
        import unstale, pathlib
        unstale.record("y", len([open(f"data/{n}.txt").read() for n in range(4100)]))
        pathlib.Path("data/4099.txt").write_text("1")
        """,
    )
    project.python("exp.py")
    assert project.states() == {"exp": "fresh"}
    project.write("data/4099.txt", "2")
    assert project.states() == {"exp": "stale"}


def test_a_cache_from_stale_code_keeps_the_next_execution_stale(project):
    project.write(
        "exp.py",
        """
        import unstale, pathlib
        cache = pathlib.Path("cache.txt")
        def make(): return "old"
        if not cache.exists():
            cache.write_text(make())
        unstale.record("y", cache.read_text())
        """,
    )
    project.bash("python exp.py; sed -i.old s/old/newer/ exp.py; python exp.py; python exp.py")
    assert "cache.txt" in project.unstale("check", code=1).stdout
    project.bash("rm cache.txt; python exp.py; python exp.py; unstale check --strict")


def test_an_ordinary_project_has_a_record_without_noise(project):
    project.write("config.yaml", "data: data/rows.csv\ntrees: 4\n")
    project.write("data/rows.csv", "x,y\n" + "".join(f"{n},{n % 2}\n" for n in range(20)))
    project.write("features.py", "def double(x): return 2 * x\ndef unused(): return 1\n")
    project.write(
        "train.py",
        """
        import json, logging, os, pathlib
        import joblib, matplotlib.pyplot as plt, pandas as pd, yaml
        from sklearn.ensemble import RandomForestClassifier
        from sklearn.model_selection import cross_val_score
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import FunctionTransformer
        import features

        out = pathlib.Path(__file__).resolve().parent / "out"
        out.mkdir(exist_ok=True)
        logging.basicConfig(filename=out / "train.log", level=logging.INFO)
        config = yaml.safe_load(open("config.yaml"))
        rows = pd.read_csv(config["data"])
        forest = RandomForestClassifier(config["trees"], random_state=int(os.getenv("SEED", 0)))
        model = make_pipeline(FunctionTransformer(features.double), forest)
        scores = cross_val_score(model, rows[["x"]], rows["y"], cv=2, n_jobs=2)
        logging.info("scores %s", scores)
        joblib.dump(model, out / "model.joblib")
        json.dump(list(scores), open(out / "scores.json", "w"))
        plt.plot(scores)
        plt.savefig(out / "scores.pdf")
        """,
    )
    assert project.unstale("run", "train", "--", "python", "train.py").stderr == ""
    record = project.record("train")
    assert [it["path"] for it in record["inputs"] if it["hash"]] == ["config.yaml", "data/rows.csv"]
    assert len(record["inputs"]) <= 4  # Libraries look for `matplotlibrc` and the like.
    written = ["out/model.joblib", "out/scores.json", "out/scores.pdf", "out/train.log"]
    assert [it["path"] for it in record["outputs"]] == written
    assert record["command"]["env"] == {"SEED": None}
    assert not {"notes", "doubts", "whole_run", "whole_files"} & {*record, *record["code"]}
    project.edit("features.py", "return 1", "return 3")
    assert project.states() == {"train": "cosmetic"}
    project.edit("features.py", "2 * x", "x")
    assert "features.py::double changed" in project.unstale("status").stdout
