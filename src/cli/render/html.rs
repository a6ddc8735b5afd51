//! The page that `report` writes: one file, with no script and nothing to fetch.

use std::collections::BTreeMap;

use askama::Template;

use super::chart::Chart;
use super::findings::OTHER_PLACES_SHOWN;
use super::standing::Urgency;
use super::{history, or_empty, standing};
use crate::history::EventKind;
use crate::history::journey::Journey;
use crate::model::text::{count, inert, list};
use crate::model::{ComponentId, Diagnostic, Result, Stage};
use crate::ops::history::{EntryKind, HistoryEntry};
use crate::ops::report::Overview;
use crate::policy::rules::{Finding, FindingGroup};
use crate::policy::standing::Standing;

/// The tag that marks a page as written by vend. vend overwrites such a page, and never a file of
/// the user's.
pub const GENERATOR: &str = r#"<meta name="generator" content="vend">"#;

const SEPARATOR: &str = " · ";

/// All that the template shows.
#[derive(Template)]
#[template(path = "report.html")]
struct ReportPage<'a> {
    name: &'a str,
    summary: String,
    stages: &'a [Stage],
    /// If there are many components, those that need attention come first.
    components: Vec<ComponentView>,
    has_receipts: bool,
    in_baseline: usize,
    findings: Vec<FindingView<'a>>,
    exceptional_steps: Vec<StepView>,
    excepted_findings: Vec<FindingView<'a>>,
}

/// A component's row of the matrix, its chart and its steps.
struct ComponentView {
    name: String,
    /// False for a component that no stack uses any more, and that only the history has.
    is_in_use: bool,
    /// One cell for each stage. A cell is `None` if the stage does not have the component.
    cells: Vec<Option<StageView>>,
    chart: Option<Chart>,
    steps: Vec<StepView>,
}

struct StageView {
    pins: String,
    class: &'static str,
    notes: String,
}

/// One finding in a list.
struct FindingView<'a> {
    class: &'static str,
    label: &'static str,
    rule: &'static str,
    message: &'a str,
    context: String,
}

/// One step of the history in a list.
#[derive(Clone)]
struct StepView {
    is_notable: bool,
    day: Option<String>,
    place: String,
    what: String,
    versions: String,
    context: String,
}

pub fn page(overview: &Overview) -> Result<String> {
    let is_behind = |component: &&Standing| component.stages.iter().any(|stage| stage.behind > 0);
    let in_use = overview
        .components
        .iter()
        .filter(|component| !component.stages.is_empty());
    let summary = format!(
        "{}, {} with a stage behind. As of {}. {}",
        count(in_use.count(), "component"),
        overview.components.iter().filter(is_behind).count(),
        overview.time.strftime("%Y-%m-%d %H:%M UTC"),
        if overview.has_receipts {
            ""
        } else {
            history::CAVEAT
        }
    );
    let excepted = overview
        .findings
        .iter()
        .filter(|finding| finding.excepted.is_some());
    let exceptional = overview
        .history
        .iter()
        .filter(|entry| entry.exception.is_some());
    let page = ReportPage {
        name: &overview.name,
        summary,
        stages: &overview.stages,
        components: components(overview),
        has_receipts: overview.has_receipts,
        in_baseline: overview
            .findings
            .iter()
            .filter(|finding| finding.in_baseline)
            .count(),
        findings: FindingGroup::all(&overview.findings)
            .iter()
            .map(FindingView::of_group)
            .collect(),
        exceptional_steps: exceptional.map(StepView::with_component).collect(),
        excepted_findings: excepted.map(FindingView::new).collect(),
    };
    page.render().map_err(|error| {
        Diagnostic::error(format!("cannot make the page: {error}"))
            .hint("`vend status` and `vend history` show the same")
            .into()
    })
}

fn components(overview: &Overview) -> Vec<ComponentView> {
    let mut history: BTreeMap<&ComponentId, Vec<(&HistoryEntry, StepView)>> = BTreeMap::new();
    for entry in &overview.history {
        history
            .entry(&entry.owner)
            .or_default()
            .push((entry, StepView::new(entry)));
    }
    let mut components: Vec<_> = overview.components.iter().zip(&overview.journeys).collect();
    if components.len() > standing::MOST_IN_ONE_LIST {
        components.sort_by_cached_key(|(component, _)| standing::worst_urgency(component));
    }
    components.sort_by_key(|(component, _)| component.stages.is_empty());
    let view = |(component, journey): (&Standing, &Journey)| {
        let entries = history
            .get(&component.component)
            .map_or(&[][..], Vec::as_slice);
        ComponentView::new(overview, component, journey, entries)
    };
    components.into_iter().map(view).collect()
}

impl ComponentView {
    fn has_history(&self) -> bool {
        self.chart.is_some() || !self.steps.is_empty()
    }

    /// `entries` are the component's steps in all pipelines. The view keeps those of its own
    /// pipeline.
    fn new(
        overview: &Overview,
        component: &Standing,
        journey: &Journey,
        entries: &[(&HistoryEntry, StepView)],
    ) -> Self {
        let steps = entries
            .iter()
            .filter(|(entry, _)| match &component.pipeline {
                Some(own) => entry.pipelines.is_empty() || entry.pipelines.contains(own),
                None => true,
            });
        Self {
            name: component.title(),
            is_in_use: !component.stages.is_empty(),
            cells: overview
                .stages
                .iter()
                .map(|stage| StageView::new(component, stage))
                .collect(),
            chart: Chart::new(journey, &overview.stages, overview.time),
            steps: steps.map(|(_, step)| step.clone()).collect(),
        }
    }
}

impl StageView {
    fn new(component: &Standing, stage: &Stage) -> Option<Self> {
        let stage = component.in_stage(stage)?;
        let pins = standing::pins(stage);
        let notes = Vec::from_iter(
            standing::notes(component, stage)
                .into_iter()
                .map(|note| note.label),
        );
        let mut notes = list(notes.iter().chain(&stage.waiting));
        let class = match standing::urgency(component, stage) {
            Urgency::Broken => "bad",
            Urgency::OutOfOrder | Urgency::Due => "warn",
            Urgency::Calm if stage.versions.is_empty() => "soft",
            Urgency::Calm => {
                notes = "up to date".to_owned();
                "good"
            }
        };
        Some(Self { pins, class, notes })
    }
}

impl<'a> FindingView<'a> {
    fn of_group(group: &FindingGroup<'a>) -> Self {
        let mut view = Self::new(group.first);
        if !group.others.is_empty() {
            let places = group
                .others
                .iter()
                .filter_map(|other| other.diagnostic.location.as_ref());
            view.context += &format!(
                "{SEPARATOR}the same in {}, such as {}",
                count(group.others.len(), "more place"),
                list(places.take(OTHER_PLACES_SHOWN))
            );
        }
        view
    }

    fn new(finding: &'a Finding) -> Self {
        let diagnostic = &finding.diagnostic;
        let label = if diagnostic.is_error() {
            "Error"
        } else if finding.excepted.is_some() {
            "Excepted"
        } else {
            "Warning"
        };
        let mut context = Vec::new();
        context.extend(diagnostic.location.as_ref().map(ToString::to_string));
        context.extend(
            finding
                .excepted
                .as_ref()
                .or(diagnostic.hints.first())
                .cloned(),
        );
        Self {
            class: if diagnostic.is_error() { "bad" } else { "warn" },
            label,
            rule: finding.rule.name(),
            message: &diagnostic.message,
            context: context.join(SEPARATOR),
        }
    }
}

impl StepView {
    fn new(entry: &HistoryEntry) -> Self {
        let stacks = list(history::stacks(entry));
        let mut context = Vec::new();
        context.extend(entry.reason.as_deref());
        context.extend(entry.changed.as_deref());
        context.extend(history::who(entry));
        if !stacks.is_empty() {
            context.push(&stacks);
        }
        let applied = format!("applied: {}", history::applied(entry, "%Y-%m-%d %H:%M"));
        if !entry.receipts.is_empty() {
            context.push(&applied);
        }
        Self {
            is_notable: entry.exception.is_some()
                || matches!(
                    entry.kind,
                    EntryKind::Event(EventKind::Rollback | EventKind::Reject)
                ),
            day: entry.time.map(|time| time.strftime("%Y-%m-%d").to_string()),
            place: or_empty(entry.stage.as_ref()),
            what: history::what(entry),
            versions: history::versions(entry).replace("->", "→"),
            context: context.join(SEPARATOR),
        }
    }

    /// A step that also names its component, for a list that mixes components.
    fn with_component(entry: &HistoryEntry) -> Self {
        let place = match &entry.stage {
            Some(stage) => format!("{} in {stage}", entry.component),
            None => entry.component.to_string(),
        };
        Self {
            place,
            ..Self::new(entry)
        }
    }
}

/// Escapes every value of the template, as `askama.toml` asks. Unlike askama's own escaper, it also
/// disarms control characters.
#[derive(Clone, Copy)]
pub struct InertHtml;

impl askama::filters::Escaper for InertHtml {
    fn write_escaped_str<W: std::fmt::Write>(&self, mut page: W, text: &str) -> std::fmt::Result {
        let escaped = inert(text)
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;")
            .replace('"', "&quot;");
        page.write_str(&escaped)
    }
}
