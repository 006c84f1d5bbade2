"""A document's id is the one that `json.dumps` and `hashlib` give, whether it is an object or a file."""

import collections
import hashlib
import json
import random
import struct
import tomllib

import pytest
import yaml

import unstale

FILES = {
    "a.json": (
        json.loads,
        '{"b": [1, 1.0, -0, -0.0, 1E3, 123456789012345678901234567890], "a": 1, "a": "é\\ud83d\\ude00"}',
    ),
    "a.toml": (tomllib.loads, 'b = [0x10, 1e3, inf, true]\n[[a]]\n"é" = """x\ny"""\n'),
    "a.yaml": (
        yaml.safe_load,
        "base: &b {x: 1, y: 2}\nc:\n  <<: [*b, {x: 5, z: 3}]\n  y: |\n    a\n    b\nn: {10: a, 9: b}\n",
    ),
    "tags.YML": (yaml.safe_load, "- !!str 1\n- !!float 1\n- '1'\n- !!int '2'\n-\n- {a}\n"),
}


def expected(document):
    return hashlib.sha256(json.dumps(document, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def invent(rng, depth=0):
    def text():
        return "".join(chr(rng.choice([rng.randrange(0x82), rng.randrange(0x11000)])) for _ in range(rng.randrange(4)))

    makers = [
        text,
        lambda: rng.choice([None, True, False, rng.randrange(-9, 9), rng.getrandbits(66)]),
        lambda: struct.unpack("d", rng.randbytes(8))[0],
        lambda: rng.choice([rng.random(), 1, -15]) * rng.choice([10.0, 2.0]) ** rng.randrange(-60, 60),
        lambda: [invent(rng, depth + 1) for _ in range(rng.randrange(4))],
        lambda: {text(): invent(rng, depth + 1) for _ in range(rng.randrange(4))},
    ]
    return rng.choice(makers[: 6 if depth < 3 else 4])()


def test_objects():
    rng = random.Random(1)
    for document in [{2: 1, 10: (1,)}, collections.OrderedDict(b=1, a=2), *(invent(rng) for _ in range(20_000))]:
        assert unstale.version_id(document) == expected(document), document
    with pytest.raises(TypeError, match="not JSON serializable"):
        unstale.version_id({"a": {1}})


@pytest.mark.parametrize("name", FILES)
def test_files_however_they_are_saved(tmp_path, name):
    load, text = FILES[name]
    for saved in [text, "\ufeff" + text.replace("\n", "\r\n")]:
        (tmp_path / name).write_bytes(saved.encode())
        assert unstale.version_id(tmp_path / name) == unstale.version_id(str(tmp_path / name)) == expected(load(text))


def test_yaml_scalars_mean_what_they_do_to_pyyaml(tmp_path):
    rng, scalars = random.Random(2), {"yes", "No", "y", "~", "-.inf", ".NaN", "1e3", "1.0e+3", "0o7", "1:30:00.5"}
    while len(scalars) < 4000:
        scalar = "".join(rng.choices("0011789__..::+-exbE", k=rng.randrange(1, 6)))
        try:
            scalars.add(scalar if type(yaml.safe_load(f"- {scalar}")[0]) in (int, float, str) else "0")
        except (ValueError, yaml.YAMLError):
            continue
    path, seen = tmp_path / "a.yaml", []
    path.write_text("".join(f"- {scalar}\n" for scalar in sorted(scalars)))
    unstale.Registry("scalar", uses=lambda document: seen.extend(document) or []).pin(path)
    pairs = zip(sorted(scalars), seen, yaml.safe_load(path.read_text()), strict=True)
    assert [row for row in pairs if repr(row[1]) != repr(row[2])] == []


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", b'{"a": 1,\n', "line 2"),
        ("a.json", b"[" * 100_000 + b"]" * 100_000, "nested more than"),
        ("a.toml", b"a = ", "line 1"),
        ("a.yaml", b"a: 1\nb: [\n", "line 3"),
        ("a.yaml", b"a: 1\n---\nb: 2\n", "several documents"),
        ("a.yaml", b"a: !include b.yaml\n", "has no meaning in JSON"),
        ("a.yaml", b"- " * 100_000, "nested more than"),
        ("a.yaml", b"- &0 a\n" + b"".join(b"- &%d [*%d, *%d]\n" % (n + 1, n, n) for n in range(60)), "expands to"),
        ("a.yaml", "a: 1".encode("utf-16"), "not UTF-8"),
        ("a.ini", b"", "must end in"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=f"{name}: .*{cause}"):
        unstale.version_id(tmp_path / name)
    with pytest.raises(FileNotFoundError, match=r"absent\.yaml"):
        unstale.version_id(tmp_path / "absent.yaml")
