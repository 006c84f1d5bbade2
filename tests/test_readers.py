"""The portable wrappers around native readers, on the real libraries."""

import json

HARNESS = """
import json, pathlib, pickle
from unstale import _readers
import duckdb, h5py, numpy as np, pandas as pd, polars as pl, pyarrow as pa, safetensors.numpy
from polars import read_csv as bound_before

seen = []
_readers.install(lambda path, is_write: seen.append(("+" if is_write else "") + path))

import pyarrow.csv, pyarrow.dataset, pyarrow.feather, pyarrow.json, pyarrow.parquet as pq
for name in [*_readers.MODULES, *_readers.MODULES, "json"]:
    _readers.imported(name)

table, frame, db = pa.table({"a": [1, 2]}), pl.DataFrame({"a": [1, 2]}), duckdb.connect()
pathlib.Path("parts").mkdir()
report = {}
for statement in json.load(open("statements.json")):
    seen.clear()
    exec(compile(statement, statement, "exec"))
    report[statement] = sorted(set(seen))
print(json.dumps(report))
"""

# Each statement, and the paths that it reads or, after a `+`, writes.
STATEMENTS = {
    "frame.write_csv('a.csv')": ["+a.csv"],
    "frame.write_parquet(file=pathlib.Path('parts/1.parquet'))": ["+parts/1.parquet"],
    "frame.lazy().sink_ndjson('a.jsonl')": ["+a.jsonl"],
    "assert pl.read_csv('a.csv').equals(frame)": ["a.csv"],
    "bound_before(source='a.csv')": ["a.csv"],
    "pl.scan_parquet(['parts/*.parquet']).collect()": ["parts/*.parquet"],
    "pl.read_csv(b'a\\n1\\n')": [],
    "assert pickle.loads(pickle.dumps(pl.read_csv)) is pl.read_csv": [],
    "pq.write_table(table, 'a.parquet')": ["+a.parquet"],
    "assert pq.read_table('a.parquet') == table": ["a.parquet"],
    "pq.ParquetFile('a.parquet').read()": ["a.parquet"],
    "pd.read_parquet('a.parquet')": ["a.parquet"],
    "pd.read_parquet('parts')": ["parts"],
    "pyarrow.dataset.dataset('parts').to_table()": ["parts"],
    "pyarrow.csv.read_csv('a.csv'); pyarrow.json.read_json('a.jsonl')": ["a.csv", "a.jsonl"],
    "pyarrow.feather.write_feather(table, 'a.arrow')": ["+a.arrow"],
    "pa.ipc.open_file(pa.memory_map('a.arrow')).read_all()": ["a.arrow"],
    "assert isinstance(pa.OSFile('b.bin', 'wb'), pa.OSFile) and issubclass(pa.OSFile, pa.NativeFile)": ["+b.bin"],
    "class Mine(pa.OSFile): pass\nassert type(Mine('a.csv')) is Mine": ["a.csv"],
    "with h5py.File('a.h5', 'w') as f: f['x'] = 1": ["+a.h5"],
    "with h5py.File('a.h5') as f: assert f['x'].file.mode == 'r'": ["a.h5"],
    "h5py.File('a.h5', mode='a').close()": ["+a.h5", "a.h5"],
    "safetensors.numpy.save_file({'x': np.ones(2)}, 'a.st')": ["+a.st"],
    "assert safetensors.numpy.load_file('a.st')['x'].sum() == 2": ["a.st"],
    "with safetensors.safe_open('a.st', 'np') as f: assert isinstance(f, safetensors.safe_open)": ["a.st"],
    "duckdb.sql(\"select '.', '/', 'x.y' from 'a.csv' -- it's not 'a.h5'\").fetchall()": ["a.csv"],
    "db.execute('select * from a.csv as x, \"a.parquet\"')": ["a.csv", "a.parquet"],
    "db.sql(\"from read_parquet(['parts/*.parquet', 'a.parquet'])\")": ["a.parquet", "parts/*.parquet"],
    "db.execute('from read_csv(?)', ['a.csv'])": ["a.csv"],
    "db.execute(\"copy (from 'a.csv') to 'it''s.csv'\")": ["+it's.csv", "a.csv"],
    "db.read_parquet('a.parquet').to_csv('b.csv')": ["+b.csv", "a.parquet"],
    "duckdb.connect('a.db').close(); duckdb.connect(':memory:')": ["+a.db", "a.db"],
    "duckdb.connect('a.db', read_only=True).close()": ["a.db"],
    "assert duckdb.sql('select sum(a) from frame').fetchall() == [(3,)]": [],
    "def f(local): return db.execute('select sum(a) from local').fetchall()\nassert f(table) == [(3,)]": [],
    "try: pl.read_parquet('missing')\nexcept FileNotFoundError: pass": ["missing"],
}


def test_wrappers_report_paths_and_change_no_behaviour(project):
    project.write("statements.json", json.dumps(list(STATEMENTS)))
    project.write("harness.py", HARNESS)
    assert json.loads(project.python("harness.py").stdout) == STATEMENTS
