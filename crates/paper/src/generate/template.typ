#let stale-files = (
@FILES@
)

#let entries = (:
@ENTRIES@
)

#let is-final = sys.inputs.at("unstale", default: "draft") == "final"
#let refuse(what) = panic("unstale: " + what + "; run `unstale check` to see why, then `unstale build`")

#let flag(key, mark, value) = if mark == none { value } else if is-final { refuse(key + " is " + mark) } else {
  [#text(fill: rgb("#cc0000"), value + super(typographic: false, "[" + mark + "]"))#metadata(key + " is " + mark)<unstale-flag>]
}

// result("key") or result("key", "format"). A table gives its cells, row by row.
#let result(key, fmt: "", ..rest) = {
  let (mark, value) = entries.at(key + "|" + rest.pos().at(0, default: fmt), default: ("unknown", "??"))
  if type(value) == array { value.map(cell => flag(key, mark, cell)) } else { flag(key, mark, value) }
}

// With `#show: final`, anything that a draft would mark is an error.
#let final(body) = {
  for file in stale-files { refuse(file + " is stale") }
  context for found in query(<unstale-flag>) { refuse(found.value) }
  body
}

#if is-final { for file in stale-files { refuse(file + " is stale") } }
