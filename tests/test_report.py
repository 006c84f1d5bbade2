"""`unstale report` in headless Chromium, and `unstale graph`."""

import html
import json
import os
import re

import pytest

ODD = '</script><img src=x onerror="document.title=1"> "q" \\ /*DATA*/'
OFFLINE = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync""".split()
STEPS = """
<script>
const all = (selector) => [...document.querySelectorAll(selector)];
const seen = { runs: all(".run").length, edges: all("#graph path").length, first: all("#detail")[0].innerText };
seen.colours = new Set(all(".run").map((box) => getComputedStyle(box).backgroundColor)).size;
seen.images = document.images.length;
const type = (text) => {
  all("#search")[0].value = text;
  all("#search")[0].dispatchEvent(new Event("input"));
};
type("r777.Y");
seen.found = all(".run b").map((name) => name.textContent);
seen.values = all("#values tr").map((row) => row.cells[1].textContent);
type("onerror");
all(".run")[0].click();
seen.clicked = all("#detail")[0].innerText;
type("");
all("#states [data-state=stale]")[0].click();
seen.stale = all(".run b").map((name) => name.textContent);
document.body.replaceChildren(JSON.stringify(seen));
</script>
"""


@pytest.fixture
def linked(project):
    """A stale run, and an oddly named one that reads from it."""
    project.write("base.py", "import unstale\nunstale.record('base.y', 1 + len('pg://ann:sesame@db'))\n")
    project.write(
        "odd.py", f"import unstale\nwith unstale.run({ODD!r}):\n unstale.record('z', unstale.value('base.y'))\n"
    )
    project.bash("python base.py; python odd.py")
    project.edit("base.py", "1 +", "2 +")
    return project


def test_the_page_works_with_a_thousand_runs(linked, tool, tmp_path):
    loop = "for n in range(1000):\n    with unstale.run(f'r{n}'):\n        unstale.record(f'r{n}.y', 2 * n)\n"
    linked.write("sweep.py", "import unstale\n" + loop)
    linked.python("sweep.py")
    linked.unstale("report")
    page = linked.read("unstale-report.html")
    assert "sesame" not in page and not re.search(r"<(link|img|script src)", page)
    driven = linked.write("driven.html", page.replace("</body>", STEPS + "</body>").encode())
    sandbox = ["--no-sandbox"] if os.geteuid() == 0 else []
    profile = f"--user-data-dir={tmp_path / 'profile'}"
    dom = linked.run(tool("chromium"), *OFFLINE, *sandbox, profile, "--dump-dom", driven.as_uri()).stdout
    seen = json.loads(html.unescape(re.search(r"<body>(\{.*\})", dom, re.S)[1]))
    assert (seen["runs"], seen["edges"], seen["colours"], seen["images"]) == (1002, 1, 3, 0)
    assert "base.py::<module> changed" in seen["first"] and "+ unstale.record('base.y', 2 +" in seen["first"]
    assert (seen["found"], seen["values"], seen["stale"]) == (["r777"], ["1554"], ["base"])
    assert ODD in seen["clicked"] and "comes from run base" in seen["clicked"]


def test_graphviz_reads_the_graph(linked, tool):
    dot = linked.unstale("graph", "--format", "dot").stdout
    drawn = json.loads(linked.run(tool("graphviz"), "-Tjson", input=dot).stdout)
    labels = [[step["text"] for step in node["_ldraw_"] if "text" in step] for node in drawn["objects"]]
    assert labels == [[ODD, "upstream-stale"], ["base", "stale"]]
    assert [(edge["tail"], edge["head"]) for edge in drawn["edges"]] == [(1, 0)]


def test_a_name_stays_a_label_in_mermaid(linked):
    lines = linked.unstale("graph").stdout.splitlines()
    assert (lines[0], lines[-1]) == ("flowchart LR", "  n1 --> n0")
    label = re.fullmatch(r'  n0\["([^"<>]*)<br>upstream-stale"\]', lines[1])[1]
    assert re.sub(r"#(\d+);", lambda code: chr(int(code[1])), label) == ODD
