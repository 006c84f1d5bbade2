//! What papers add to `check` and `trace`.

use unstale_engine::Project;
use unstale_engine::lookup::{self, Named};
use unstale_engine::store::Stored;
use unstale_engine::verdict::Severity;
use unstale_paper::{Finding, Papers, Use};

use crate::error::{Exit, Result};
use crate::survey::Survey;

/// With `runs`, only the findings about them.
pub fn findings(survey: &Survey, runs: &[String]) -> Vec<Finding> {
    let mut findings = Papers::open(survey.project, &survey.judge.records, &survey.verdicts).check();
    let is_asked = |run: &str| survey.verdicts.iter().any(|verdict| verdict.run == run);
    findings.retain(|finding| runs.is_empty() || finding.problem.run().is_some_and(is_asked));
    findings
}

/// `strict` fails warnings too.
pub fn exit(findings: &[Finding], strict: bool) -> Exit {
    if findings.iter().any(|finding| strict || finding.severity == Severity::Error) {
        Exit::Failed
    } else {
        Exit::Passed
    }
}

/// What a name given to `trace` stands for.
pub struct Traced {
    pub runs: Vec<String>,
    /// The one value that it is about, if it is about one.
    pub key: Option<String>,
    pub uses: Vec<Use>,
}

/// Takes all that `lookup::runs` does, a part of a value as a paper cites it, and a paper's `FILE:LINE`.
pub fn trace(project: &Project, records: &[Stored], name: &str) -> Result<Traced> {
    let papers = Papers::open(project, records, &[]);
    let those = |test: &dyn Fn(&Use) -> bool| papers.uses().iter().filter(|it| test(it)).cloned().collect::<Vec<_>>();
    let line = name.rsplit_once(':').and_then(|(file, line)| Some((lookup::path(project, file), line.parse().ok()?)));
    if let Some((file, line)) = line.filter(|(file, _): &(String, usize)| papers.has_source(file)) {
        let uses = those(&|it| it.place.file == file && it.place.line == line);
        return Traced::of(uses).ok_or_else(|| format!("{name} cites nothing that a run records").into());
    }
    let (named, runs) = match lookup::runs(project, records, name) {
        Ok(found) => found,
        Err(error) => return Traced::of(those(&|it| it.cited == name)).ok_or(error.into()),
    };
    let uses = those(&|it| match &named {
        Named::Run => it.run.as_deref() == Some(name),
        Named::Key => it.key.as_deref() == Some(name),
        Named::File(path) => it.key.is_none() && it.cited == *path,
    });
    Ok(Traced { runs, key: (named == Named::Key).then(|| name.to_owned()), uses })
}

impl Traced {
    fn of(uses: Vec<Use>) -> Option<Self> {
        let mut runs: Vec<String> = uses.iter().filter_map(|it| it.run.clone()).collect();
        runs.sort_unstable();
        runs.dedup();
        let key = uses.first()?.key.clone().filter(|_| uses.iter().all(|it| it.key == uses[0].key));
        (!runs.is_empty()).then_some(Self { runs, key, uses })
    }
}
