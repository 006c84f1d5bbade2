"""`unstale import`, on files as people save them."""

import json

import pytest

TABLE = {"cnn.acc": 0.93, "cnn.n": 12, "mlp.acc": 0.5, "mlp.n": 7}


def imported(project, name, content, *options):
    project.write(name, content if isinstance(content, bytes) else content.encode())
    done = project.unstale("import", name, "--run", "old", "--json", *options)
    return {key: recorded["value"] for key, recorded in json.loads(done.stdout)["values"].items()}


@pytest.mark.parametrize(
    ("name", "content", "values"),
    [
        ("a.json", '\ufeff{"a": {"b": 1.0},\r\n"c": [1, "NaN"]}', {"a.b": 1.0, "c": [1, "NaN"]}),
        ("a.json", '{"a": NaN, "b": -Infinity}', {"a": {"$float": "NaN"}, "b": {"$float": "-inf"}}),
        ("a.json", f'{{"a": {10**30}, "q\\"": "1"}}', {"a": {"$int": str(10**30)}, 'q"': "1"}),
        ("a.json", '{"a": {"value": 3, "unit": "s"}, "password": "x"}', {"a": 3, "password": "***"}),
        ("a.json", '[{"m": "cnn", "acc": 0.93, "n": 12}, {"m": "mlp", "acc": 0.5, "n": 7}]', TABLE),
        ("a.jsonl", '{"a": 1}\n\n{"b": 2}\n', {"a": 1, "b": 2}),
        ("a.jsonl", '{"loss": 2.0}\n{"loss": 1.0, "acc": 1}\n', {"loss": [2.0, 1.0], "acc": [None, 1]}),
        ("a.csv", "m,acc,n\ncnn,0.93,12\nmlp,0.5,7\n", TABLE),
        ("a.CSV", "\ufeffResults;;\r\n;;\r\nm;acc;n\r\ncnn;0,93;12\r\nmlp;0,5;7\r\n;;\r\n", TABLE),
        ("a.csv", ",m,acc,n\n0,cnn,0.93,12\n1,mlp,0.5,7\n", TABLE),
        ("a.csv", ",acc,n\ncnn,0.93,12\nmlp,0.5,7\n", TABLE),
        ("a.csv", "Results, final\nm,acc,n\ncnn,0.93,12\nmlp,0.5,7\n", TABLE),
        ("a.csv", "acc,m,n\n(%),,\n0.93,cnn,12\n0.5,mlp,7\n", TABLE),
        ("a.tsv", "m\tacc\tn\ncnn\t0.93\t12\nmlp\t0.5\t7", TABLE),
        ("a.csv", "name,value\nacc,0.93\ncode,007\n", {"acc": 0.93, "code": "007"}),
        ("a.csv", "m,d,acc\na,x,1\na,y,2\n", {"a.x.acc": 1, "a.y.acc": 2}),
        ("a.csv", "epoch,loss\n1,2.5\n2,\n", {"epoch": [1, 2], "loss": [2.5, None]}),
        ("a.csv", "ticker,r\nNA,1\nINF,2\nIBM,3\n", {"NA.r": 1, "INF.r": 2, "IBM.r": 3}),
        ("a.csv", "acc,ok\n0.93,TRUE\n", {"acc": 0.93, "ok": True}),
    ],
)
def test_values_are_read_right(project, name, content, values):
    assert json.dumps(imported(project, name, content), sort_keys=True) == json.dumps(values, sort_keys=True)


@pytest.mark.parametrize(
    ("name", "content", "named"),
    [
        ("a.json", b'{"a": 1,\n"b": ', "line 2: not valid JSON"),
        ("a.json", b"[1, 2]", "a value with no name"),
        ("a.json", b"", "holds no values"),
        ("a.json", b'{"a.b": 1, "a": {"b": 2}}', 'two values would be named "a.b"'),
        ("a.json", '{"a": 1}'.encode("utf-16"), "save it as UTF-8"),
        pytest.param("a.json", b"[" * 100_000, "not valid JSON", id="deep"),
        ("a.csv", b'm,n\ncnn,"1,234"\n', 'line 2: "1,234" may be 1234 or 1.234'),
        ("a.csv", b"m,acc,n\ncnn,0.93,12\nmlp,0.", "line 3 has fewer cells"),
        ("a.csv", b"m,acc\ncnn,0,93\n", "line 2 has a value in column 3"),
        ("a.csv", b"m;acc;n\ncnn;0,93;12.000\n", '"12.000" may be 12000'),
        ("a.csv", b"m,acc\ncnn,(0.5)\n", "may be a negative number"),
        ("a.csv", b"a,a\n1,2\n", 'two columns "a"'),
        ("a.csv", b"acc,0.93\nloss,0.1\n", "add a header"),
        ("a.csv", b"m acc\ncnn 0.93\n", "line 2 seems to have spaces between its columns"),
        ("a.csv", b"m,acc\ncnn,#DIV/0!\n", "line 2: #DIV/0! is a spreadsheet's error"),
        ("a.csv", "m,n\ncnn,\uff11\uff12\n".encode(), "full-width digits"),
        ("a.xlsx", b"PK", "save it as .json, .jsonl or .csv"),
    ],
)
def test_bad_files_are_named_and_record_nothing(project, name, content, named):
    project.write(name, content)
    message = project.unstale("import", name, "--run", "old", code=2).stderr
    assert name in message and named in message
    assert project.states() == {}


def test_an_import_is_declared_and_follows_its_file(project):
    assert imported(project, "out/a b.json", '{"acc": 0.5}', "--prefix", "old") == {"old.acc": 0.5}
    assert "declared, not observed" in project.unstale("trace", "old.acc").stdout
    project.write("out/a b.json", '{"acc": 0.75}')
    assert project.states() == {"old": "stale"}
    assert "old.acc: 0.5 -> 0.75" in project.unstale("rerun", "--yes").stdout
