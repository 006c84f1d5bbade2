//! GitHub Actions workflow commands, which annotate the lines of a pull request.

use std::env;

use unstale_engine::Project;
use unstale_engine::explain::Explainer;
use unstale_engine::paths::Paths;
use unstale_engine::verdict::Severity;

use super::verdicts;
use crate::survey::Survey;
use crate::term::Page;

pub fn report(page: &mut Page, survey: &Survey, strict: bool) {
    let (project, explainer) = (survey.project, Explainer::new(survey.project, &survey.judge));
    for verdict in survey.verdicts.iter().filter(|verdict| verdict.severity >= Severity::Warning) {
        let title = format!("{} is {}", verdict.run, verdict.state.name());
        let rerun = survey.command(&verdict.run).map(|line| format!("\nrerun: {line}")).unwrap_or_default();
        for reason in &verdict.reasons {
            let severity = project.config.severity(verdict.state_of(reason));
            if severity >= Severity::Warning {
                let fails = strict || severity == Severity::Error;
                annotate(page, project, fails, explainer.place(reason), &title, &format!("{reason}{rerun}"));
            }
        }
    }
    for error in &survey.judge.errors {
        let path = project.paths.portable(error.path());
        annotate(page, project, true, Some((&path, None)), "unreadable store", &error.to_string());
    }
    page.line(verdicts::totals(survey));
}

/// `place` is a portable path, with a line if there is one.
pub fn annotate(
    page: &mut Page,
    project: &Project,
    fails: bool,
    place: Option<(&str, Option<u32>)>,
    title: &str,
    message: &str,
) {
    let data = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    let property = |text: &str| data(text).replace(':', "%3A").replace(',', "%2C");
    let mut properties = String::new();
    if let Some((path, line)) = place {
        // GitHub wants paths from the checkout's root, which may lie above the project's.
        let checkout = env::var_os("GITHUB_WORKSPACE").map_or_else(|| project.root().to_owned(), Into::into);
        properties = format!("file={},", property(&Paths::new(checkout).portable(&project.paths.resolve(path))));
        properties.extend(line.map(|line| format!("line={line},")));
    }
    let level = if fails { "error" } else { "warning" };
    page.line(format_args!("::{level} {properties}title={}::{}", property(title), data(message)));
}
