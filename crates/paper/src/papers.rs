//! The project's papers, with each citation and included file set against the store.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use serde::Serialize;
use unstale_engine::store::Stored;
use unstale_engine::store::record::ValueKind;
use unstale_engine::verdict::{Severity, State, Verdict};
use unstale_engine::{Project, config};

use crate::catalog::{self, Catalog};
use crate::document::{Document, Gravity, Inclusion, Spot};
use crate::generate::{Entry, Name};
use crate::outputs::{Condition, Outputs, Provenance};
use crate::{Finding, Language, Place, Problem, scan};

pub struct Papers<'a> {
    pub(crate) project: &'a Project,
    pub(crate) records: &'a [Stored],
    pub(crate) papers: Vec<Paper>,
    pub(crate) findings: Findings,
    uses: Vec<Use>,
}

pub(crate) struct Paper {
    pub document: Document,
    /// What can be printed, by key and format as written.
    pub entries: BTreeMap<Name, Entry>,
    /// Included files that are not up to date.
    pub stale_files: BTreeSet<String>,
    /// Sources that a run wrote.
    pub generated: BTreeSet<String>,
}

/// A place where a paper cites a value or includes a run's file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Use {
    #[serde(flatten)]
    pub place: Place,
    /// The key as cited, or the file.
    pub cited: String,
    /// The recorded key that it is, or is a part of.
    pub key: Option<String>,
    /// `None` for an unknown key.
    pub run: Option<String>,
    /// A single value as it is printed.
    pub printed: Option<String>,
}

/// Gathers the places of each problem.
#[derive(Clone, Default)]
pub(crate) struct Findings(BTreeMap<Problem, (Severity, BTreeSet<Place>)>);

impl Findings {
    pub fn add(&mut self, severity: Severity, problem: Problem, places: impl IntoIterator<Item = Place>) {
        if severity >= Severity::Warning {
            self.0.entry(problem).or_insert((severity, BTreeSet::new())).1.extend(places);
        }
    }

    /// Whether some of a paper went unread.
    pub fn is_partial(&self) -> bool {
        self.0
            .iter()
            .any(|(problem, found)| matches!(problem, Problem::Unreadable { .. }) && found.0 == Severity::Error)
    }

    /// Errors first, then in the order of the text.
    pub fn sorted(self) -> Vec<Finding> {
        let finding = |(problem, (severity, places))| Finding::new(severity, problem, Vec::from_iter(places));
        let mut findings: Vec<Finding> = self.0.into_iter().map(finding).collect();
        findings.sort_by_cached_key(|f| (f.severity < Severity::Error, f.places.is_empty(), f.places.first().cloned()));
        findings
    }
}

impl<'a> Papers<'a> {
    /// Reads every `[[paper]]`. A run with no verdict is taken to be up to date.
    pub fn open(project: &'a Project, records: &'a [Stored], verdicts: &[Verdict]) -> Self {
        let mut papers = Self { project, records, papers: Vec::new(), findings: Findings::default(), uses: Vec::new() };
        let documents: Vec<Document> =
            project.config.paper.iter().filter_map(|paper| papers.read(&paper.main)).collect();
        if !documents.is_empty() {
            let judge = Standing::new(project, records, verdicts);
            for document in documents {
                let paper = judge.paper(document, &mut papers.findings, &mut papers.uses);
                papers.papers.push(paper);
            }
        }
        project.store.cache.save();
        papers.uses.sort();
        papers.uses.dedup();
        papers.false_claims();
        papers
    }

    /// In the order of files and lines.
    pub fn uses(&self) -> &[Use] {
        &self.uses
    }

    /// Whether this portable path is part of a paper's text.
    pub fn has_source(&self, file: &str) -> bool {
        self.papers.iter().flat_map(|paper| &paper.document.sources).any(|source| source.name == file)
    }

    fn read(&mut self, main: &str) -> Option<Document> {
        let path = self.project.paths.resolve(&main.replace('\\', "/"));
        let scanned = match Language::of(&path) {
            Some(language) => scan::scan(&self.project.paths, &path, language, &scan::read_from_disk),
            None => Err(std::io::Error::other("its name does not end in .tex, .typ, .md or .qmd")),
        };
        let unreadable = |error| {
            let cause = format!("cannot read {main}, which {} names as a paper: {error}", config::FILE_NAME);
            self.findings.add(Severity::Error, Problem::Unreadable { cause }, None);
        };
        scanned.map_err(unreadable).ok()
    }

    /// A false claim is an error whether or not it is cited.
    fn false_claims(&mut self) {
        let claims = catalog::every_value(self.records).filter(|owned| owned.recorded.kind == ValueKind::Claim);
        for claim in claims.filter(|claim| !catalog::holds(claim.recorded)) {
            let cites = |cite: &&Use| cite.key.as_deref() == Some(claim.key) && cite.run.as_deref() == Some(claim.run);
            let (key, run, desc) = (claim.key.to_owned(), claim.run.to_owned(), claim.recorded.desc.clone());
            let places = self.uses.iter().filter(cites).map(|cite| cite.place.clone());
            self.findings.add(Severity::Error, Problem::FalseClaim { key, run, desc }, places);
        }
    }
}

/// What the store holds, and which of it may not be trusted.
struct Standing<'a> {
    project: &'a Project,
    catalog: Catalog<'a>,
    outputs: Outputs<'a>,
    doubted: FxHashMap<&'a str, &'a Verdict>,
}

impl<'a> Standing<'a> {
    fn new(project: &'a Project, records: &'a [Stored], verdicts: &'a [Verdict]) -> Self {
        let is_doubted = |verdict: &&Verdict| match verdict.severity {
            Severity::Error => true,
            Severity::Warning => verdict.state >= State::UpstreamStale,
            Severity::Ok | Severity::Info => false,
        };
        let doubted = verdicts.iter().filter(is_doubted).map(|verdict| (verdict.run.as_str(), verdict)).collect();
        Self { project, catalog: Catalog::new(records), outputs: Outputs::new(project, records), doubted }
    }

    fn paper(&self, document: Document, findings: &mut Findings, uses: &mut Vec<Use>) -> Paper {
        let waivers: Vec<Vec<usize>> = document.sources.iter().map(|source| source.waived_lines()).collect();
        let is_waived = |spot: Spot| waivers[spot.source].binary_search(&document.place(spot).line).is_ok();
        for fault in document.faults.iter().filter(|fault| fault.gravity == Gravity::Fatal || !is_waived(fault.spot)) {
            let severity = if fault.gravity > Gravity::Warning { Severity::Error } else { Severity::Warning };
            findings.add(severity, Problem::Unreadable { cause: fault.message.clone() }, [document.place(fault.spot)]);
        }
        let (mut stale_files, mut generated) = (BTreeSet::new(), BTreeSet::new());
        for inclusion in &document.inclusions {
            let (place, provenance) = (document.place(inclusion.spot), self.outputs.provenance(inclusion));
            if let Provenance::Written { file, run, .. } = &provenance {
                let (cited, run) = (file.clone(), Some((*run).to_owned()));
                uses.push(Use { place: place.clone(), cited, key: None, run, printed: None });
                generated.insert(file.clone());
            }
            let Some((severity, problem)) = self.file_problem(inclusion, provenance) else { continue };
            match &problem {
                Problem::StaleFile { file, .. } | Problem::TamperedFile { file, .. }
                    if severity >= Severity::Warning =>
                {
                    stale_files.insert(file.clone());
                }
                _ if is_waived(inclusion.spot) => continue,
                _ => {}
            }
            findings.add(severity, problem, [place]);
        }
        Paper { entries: self.entries(&document, findings, uses), document, stale_files, generated }
    }

    fn file_problem(&self, inclusion: &Inclusion, provenance: Provenance) -> Option<(Severity, Problem)> {
        let severity = |state| self.project.config.severity(state);
        Some(match provenance {
            Provenance::Missing if inclusion.required => {
                let cause = format!("{} is included and does not exist; correct its name", inclusion.name);
                (Severity::Error, Problem::Unreadable { cause })
            }
            Provenance::Missing | Provenance::Foreign => return None,
            Provenance::Lookalike { file, output, run } => {
                (Severity::Warning, Problem::OldCopy { file, output: output.into(), run: run.into() })
            }
            Provenance::Written { file, run, condition } => match (self.doubted.get(run), condition, run.into()) {
                (_, Condition::Differs, run) => (severity(State::Tampered), Problem::TamperedFile { file, run }),
                (Some(verdict), _, run) => (verdict.severity, Problem::StaleFile { file, run, state: verdict.state }),
                (None, Condition::Absent, run) => (severity(State::Absent), Problem::AbsentFile { file, run }),
                (None, Condition::Intact, _) => return None,
            },
        })
    }

    fn entries(&self, document: &Document, findings: &mut Findings, uses: &mut Vec<Use>) -> BTreeMap<Name, Entry> {
        let mut by_name: BTreeMap<Name, Vec<Place>> = BTreeMap::new();
        for citation in &document.citations {
            by_name.entry(Name::of(citation)).or_default().push(document.place(citation.spot));
        }
        let mut entries = BTreeMap::new();
        for (name, places) in by_name {
            let cited = document.language.plain(&name.key);
            let mut usage = Use { place: places[0].clone(), cited: cited.clone(), key: None, run: None, printed: None };
            match self.catalog.show(&cited, &document.language.plain(&name.format)) {
                Err(problem) => findings.add(Severity::Error, problem, places.clone()),
                Ok((owned, shown)) => {
                    let doubt = self.doubted.get(owned.run);
                    if let Some(verdict) = doubt {
                        let problem = Problem::StaleValue { key: cited, run: owned.run.into(), state: verdict.state };
                        findings.add(verdict.severity, problem, places.clone());
                    }
                    (usage.key, usage.run) = (Some(owned.key.into()), Some(owned.run.into()));
                    usage.printed = shown.lines().pop().filter(|_| !matches!(shown, catalog::Shown::Table { .. }));
                    entries.insert(name, Entry { shown, is_stale: doubt.is_some() });
                }
            }
            uses.extend(places.into_iter().map(|place| Use { place, ..usage.clone() }));
        }
        if document.language == Language::Markdown {
            crate::generate::markdown::misfits(document, &entries).for_each(|(problem, place)| {
                findings.add(Severity::Error, problem, [place]);
            });
        }
        entries
    }
}
