"use strict";
const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const { runs } = data;
const BOX = { width: 150, height: 48, across: 200, down: 60, margin: 3 };
const SEVERITIES = ["error", "warning", "info", "ok"];
const MOST_ROWS = 200;
const view = { state: null, selected: null };

/** An element. Strings among its children become text nodes, never markup. */
function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  for (const child of children.flat()) if (child != null) element.append(child);
  return element;
}

function vector(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

const tone = (run) => `${run.severity} ${run.state}`;
const byGravity = (a, b) => SEVERITIES.indexOf(a.severity) - SEVERITIES.indexOf(b.severity);
const table = (rows) => make("table", "", rows.map((cells) => make("tr", "", cells.map((cell) => make("td", "", cell)))));
const code = (text) => make("code", "", text);
const valueCells = ([key, value, unit]) => [key, code(unit ? `${value} ${unit}` : value)];

function button(run, kind, ...children) {
  const element = make("button", `${kind} ${tone(run)}`, ...children);
  element.title = `${run.run}: ${run.state}`;
  element.onclick = () => select(run);
  return element;
}

function prepare() {
  for (const run of runs) Object.assign(run, { sources: run.upstream.map((at) => runs[at]), readers: [] });
  for (const run of runs) {
    for (const source of run.sources) source.readers.push(run);
    const messages = run.reasons.map((reason) => reason.message);
    run.words = [run.run, run.command, messages, run.values, run.params, run.inputs, run.outputs].join(" ").toLowerCase();
    run.box = button(run, "run", make("b", "", run.run), make("span", "", run.state));
  }
}

/** Puts each run one column right of all that it reads, and as level with them as there is room for. */
function layOut(linked) {
  const places = new Map();
  const heights = [];
  for (const run of data.order.map((at) => runs[at]).filter((run) => linked.has(run))) {
    const before = run.sources.map((source) => places.get(source)).filter(Boolean);
    const column = before.reduce((most, place) => Math.max(most, place.column + 1), 0);
    const level = before.reduce((least, place) => Math.min(least, place.row), before.length ? Infinity : 0);
    const row = Math.max(heights[column] ?? 0, level);
    heights[column] = row + 1;
    places.set(run, { column, row, x: BOX.margin + column * BOX.across, y: BOX.margin + row * BOX.down });
  }
  return { places, columns: heights.length, rows: Math.max(0, ...heights) };
}

function edge(from, to) {
  const [x1, y1, x2, y2] = [from.x + BOX.width, from.y + BOX.height / 2, to.x, to.y + BOX.height / 2];
  // An edge that skips a column bows into the gap between two rows, clear of the boxes that it passes.
  const lane = y2 + BOX.down / 2;
  const route = to.column - from.column > 1
    ? `C${x1 + 25} ${y1} ${x1 + 25} ${lane} ${x1 + 50} ${lane}H${x2 - 50}C${x2 - 25} ${lane} ${x2 - 25} ${y2} ${x2} ${y2}`
    : `C${x1 + 25} ${y1} ${x2 - 25} ${y2} ${x2} ${y2}`;
  return vector("path", { d: `M${x1} ${y1}${route}m-6 -4l6 4l-6 4` });
}

function drawRuns(shown) {
  const among = new Set(shown);
  const linked = new Set(shown.filter((run) => [...run.sources, ...run.readers].some((other) => among.has(other))));
  const { places, columns, rows } = layOut(linked);
  const width = Math.max(0, (columns - 1) * BOX.across + BOX.width + 2 * BOX.margin);
  const edges = vector("svg", { width, height: rows && rows * BOX.down + 2 * BOX.margin });
  for (const [run, place] of places) {
    Object.assign(run.box.style, { left: `${place.x}px`, top: `${place.y}px` });
    for (const source of run.sources) if (places.has(source)) edges.append(edge(places.get(source), place));
  }
  $("graph").replaceChildren(edges, ...[...linked].map((run) => run.box));
  $("tiles").replaceChildren(...shown.filter((run) => !linked.has(run)).sort(byGravity).map((run) => run.box));
  $("shown").textContent = `${shown.length} of ${runs.length}`;
}

function drawValues(shown, terms) {
  const found = shown.flatMap((run) => {
    const named = run.values.filter((value) => terms.some((term) => value.join(" ").toLowerCase().includes(term)));
    return (named.length ? named : run.values).map((value) => [run, value]);
  });
  const rows = found.slice(0, MOST_ROWS).map(([run, value]) => [...valueCells(value), button(run, "badge", run.run)]);
  $("values").replaceChildren(table(rows));
  $("value-count").textContent = found.length > MOST_ROWS ? `first ${MOST_ROWS} of ${found.length}; search for others` : found.length;
}

function filter() {
  const terms = $("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const shown = runs.filter((run) => (view.state ?? run.state) === run.state && terms.every((term) => run.words.includes(term)));
  for (const chip of $("states").children) chip.setAttribute("aria-pressed", chip.dataset.state === view.state);
  drawRuns(shown);
  drawValues(shown, terms);
}

function diff(hunks) {
  const kinds = { "+": "added", "-": "removed" };
  const line = ({ sign, number, text }) => make("div", kinds[sign], make("i", "", number), `${sign} ${text}`);
  return hunks.map((hunk) => make("pre", "", hunk.map(line)));
}

function reason({ message, remarks, diff: place }) {
  return make("div", "", make("p", "", message), remarks.map((text) => make("p", "faint", text)), diff(data.diffs[place]));
}

function select(run) {
  view.selected?.box.removeAttribute("aria-current");
  view.selected = run;
  run.box.setAttribute("aria-current", true);
  history.replaceState(null, "", `#${encodeURIComponent(run.run)}`);
  const section = (title, items, wrap = (all) => all) => (items.length ? [make("h3", "", title), wrap(items)].flat() : []);
  const link = (other) => button(other, "badge", other.run);
  const path = (text) => make("p", "", code(text));
  $("detail").replaceChildren(
    make("h2", "", `${run.run} `, make("span", `badge ${tone(run)}`, run.state)),
    make("p", "faint", run.recorded),
    make("p", "", run.accepted),
    ...section("Why", run.reasons.map(reason)),
    ...section("Command", run.command ? [make("pre", "command", run.command)] : []),
    ...section("Values", run.values.map((value) => [...valueCells(value), make("span", "faint", value[3])]), table),
    ...section("Parameters", run.params.map(valueCells), table),
    ...section("Reads from", run.sources.map(link)),
    ...section("Read by", run.readers.map(link)),
    ...section("Inputs", run.inputs.map(path)),
    ...section("Outputs", run.outputs.map(path)),
  );
}

function drawStates() {
  const groups = new Map();
  for (const run of [...runs].sort(byGravity)) (groups.get(run.state) ?? groups.set(run.state, []).get(run.state)).push(run);
  for (const [state, members] of groups) {
    const chip = make("button", `badge ${tone(members[0])}`, `${members.length} ${state}`);
    chip.dataset.state = state;
    chip.onclick = () => {
      view.state = view.state === state ? null : state;
      filter();
    };
    $("states").append(chip);
  }
}

document.title = `${data.project}: unstale report`;
$("project").textContent = data.project;
$("totals").textContent = `unstale report, ${data.made}`;
$("errors").append(...data.errors.map((message) => make("p", "error", message)));
$("search").oninput = filter;
prepare();
drawStates();
filter();
const linkedTo = runs.find((run) => `#${encodeURIComponent(run.run)}` === location.hash);
const first = linkedTo ?? data.order.map((at) => runs[at]).sort(byGravity)[0];
if (first) select(first);
else $("detail").append(make("h2", "", "No runs are recorded."));
