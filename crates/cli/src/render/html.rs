//! One self-contained page. Users' text reaches it only as JSON, which its script puts into text nodes.

use serde_json::{Value as Json, json};
use unstale_engine::explain::{Detail, Explainer, Hunk};
use unstale_engine::graph::Graph;
use unstale_engine::secrets::scrub_text;
use unstale_engine::store::stamp::timestamp;
use unstale_engine::verdict::Verdict;

use super::{brief, duration};
use crate::survey::Survey;

const PAGE: &str = include_str!("report/page.html");
const STYLE: &str = include_str!("report/style.css");
const SCRIPT: &str = include_str!("report/script.js");

pub fn report(survey: &Survey) -> String {
    let (explainer, graph) = (Explainer::new(survey.project, &survey.judge), Graph::of(&survey.verdicts));
    let mut diffs = Diffs::default();
    let runs = survey.verdicts.iter().zip(&graph.upstream).map(|(verdict, upstream)| {
        let reasons: Json = explainer.details(verdict).into_iter().map(|detail| diffs.reason(detail)).collect();
        run(survey, verdict, upstream, reasons)
    });
    let data = json!({
        "project": survey.project.root().file_name().unwrap_or_default().to_string_lossy(),
        "made": timestamp(),
        "errors": survey.judge.errors.iter().map(ToString::to_string).collect::<Json>(),
        "order": graph.order(),
        "runs": runs.collect::<Json>(),
        "diffs": diffs.all,
    });
    let data = data.to_string().replace('<', "\\u003c");
    PAGE.replacen("/*STYLE*/", STYLE, 1).replacen("/*SCRIPT*/", SCRIPT, 1).replacen("/*DATA*/", &data, 1)
}

fn run(survey: &Survey, verdict: &Verdict, upstream: &[usize], reasons: Json) -> Json {
    let Some(record) = survey.record(&verdict.run) else { return Json::Null };
    let values = record.values.iter().map(|(key, it)| json!([key, brief(&it.value), it.unit, it.desc]));
    json!({
        "run": verdict.run,
        "state": verdict.state,
        "severity": verdict.severity,
        "upstream": upstream,
        "reasons": reasons,
        "accepted": verdict.acceptance.as_ref().map(|it| format!("Accepted by {} at {}: {}", it.who, it.when, it.why)),
        "command": survey.command(&verdict.run),
        "recorded": format!("Recorded {}, in {}", record.meta.at, duration(record.meta.seconds)),
        "values": values.collect::<Json>(),
        "params": record.params.iter().map(|(name, value)| json!([name, brief(value)])).collect::<Json>(),
        "inputs": record.inputs.iter().map(|input| input.path.as_str()).collect::<Json>(),
        "outputs": record.outputs.iter().map(|output| output.path.as_str()).collect::<Json>(),
    })
}

/// A thousand runs often share one diff, which the page holds once.
#[derive(Default)]
struct Diffs {
    all: Vec<Vec<Hunk>>,
}

impl Diffs {
    fn reason(&mut self, mut detail: Detail) -> Json {
        // The page gets passed around, and source files do hold keys.
        detail.diff.iter_mut().flatten().for_each(|line| line.text = scrub_text(&line.text).into_owned());
        let place = self.all.iter().position(|known| *known == detail.diff).unwrap_or_else(|| {
            self.all.push(detail.diff);
            self.all.len() - 1
        });
        json!({"message": detail.message, "remarks": detail.remarks, "diff": place})
    }
}
