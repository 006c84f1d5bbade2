//! The graph of runs for Mermaid and Graphviz. Nodes are numbered, so that a run's id is only ever a label.

use unstale_engine::graph::Graph;
use unstale_engine::verdict::{Severity, Verdict};

use crate::term::{Harmless, Page};

fn fill(severity: Severity) -> &'static str {
    match severity {
        Severity::Ok => "#d3f0dc",
        Severity::Info => "#d6e9fb",
        Severity::Warning => "#fcefc7",
        Severity::Error => "#fbd9d7",
    }
}

fn edges(page: &mut Page, verdicts: &[Verdict], arrow: &str) {
    for (reader, sources) in Graph::of(verdicts).upstream.iter().enumerate() {
        for source in sources {
            page.line(format_args!("  n{source} {arrow} n{reader}"));
        }
    }
}

pub fn mermaid(page: &mut Page, verdicts: &[Verdict]) {
    let escape = |c: char| {
        if c.is_alphanumeric() || " .-_/=".contains(c) { c.to_string() } else { format!("#{};", u32::from(c)) }
    };
    page.line("flowchart LR");
    for (at, verdict) in verdicts.iter().enumerate() {
        let label: String = Harmless(&verdict.run).to_string().chars().map(escape).collect();
        page.line(format_args!("  n{at}[\"{label}<br>{}\"]", verdict.state.name()));
        page.line(format_args!("  style n{at} fill:{},color:#000", fill(verdict.severity)));
    }
    edges(page, verdicts, "-->");
}

pub fn dot(page: &mut Page, verdicts: &[Verdict]) {
    page.line("digraph runs {").line("  rankdir=LR").line("  node [shape=box, style=\"rounded,filled\"]");
    for (at, verdict) in verdicts.iter().enumerate() {
        let label = Harmless(&verdict.run).to_string().replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
        let (state, fill) = (verdict.state.name(), fill(verdict.severity));
        page.line(format_args!("  n{at} [label=\"{label}\\n{state}\", fillcolor=\"{fill}\"]"));
    }
    edges(page, verdicts, "->");
    page.line("}");
}
