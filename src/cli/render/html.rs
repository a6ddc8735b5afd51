//! The page that `report` writes: one file, with no script and nothing to fetch.

use askama::Template;

use super::{history, or_empty, standing};
use crate::history::EventKind;
use crate::model::text::{count, inert, list};
use crate::model::{Diagnostic, Result, Stage};
use crate::ops::history::{EntryKind, HistoryEntry};
use crate::ops::report::Overview;
use crate::policy::rules::Finding;
use crate::policy::standing::Standing;

/// Tells a page that vend wrote, and may write again, from a user's own file.
pub const GENERATOR: &str = r#"<meta name="generator" content="vend">"#;

const SEPARATOR: &str = " · ";

/// All that the template shows.
#[derive(Template)]
#[template(path = "report.html")]
struct ReportPage<'a> {
    name: &'a str,
    summary: String,
    stages: &'a [Stage],
    components: Vec<ComponentView>,
    findings: Vec<FindingView<'a>>,
    exceptional_steps: Vec<StepView>,
    excepted_findings: Vec<FindingView<'a>>,
}

/// A component's row of the matrix, and its timeline.
struct ComponentView {
    name: String,
    /// None where a stage does not have the component.
    cells: Vec<Option<StageView>>,
    steps: Vec<StepView>,
}

/// One cell of the matrix.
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
    let summary = format!(
        "{}, {} with a stage behind. As of {}. {}",
        count(overview.components.len(), "component"),
        overview.components.iter().filter(is_behind).count(),
        overview.time.strftime("%Y-%m-%d %H:%M UTC"),
        if overview.has_receipts {
            ""
        } else {
            history::CAVEAT
        }
    );
    let (excepted, findings): (Vec<_>, Vec<_>) = overview
        .findings
        .iter()
        .partition(|finding| finding.excepted.is_some());
    let exceptional = overview
        .history
        .iter()
        .filter(|entry| entry.exception.is_some());
    let page = ReportPage {
        name: &overview.name,
        summary,
        stages: &overview.stages,
        components: overview
            .components
            .iter()
            .map(|component| ComponentView::new(overview, component))
            .collect(),
        findings: findings.into_iter().map(FindingView::new).collect(),
        exceptional_steps: exceptional.map(StepView::with_component).collect(),
        excepted_findings: excepted.into_iter().map(FindingView::new).collect(),
    };
    page.render().map_err(|error| {
        Diagnostic::error(format!("cannot make the page: {error}"))
            .hint("`vend status` and `vend history` show the same")
            .into()
    })
}

impl ComponentView {
    fn new(overview: &Overview, component: &Standing) -> Self {
        let steps = overview
            .history
            .iter()
            .filter(|entry| entry.owner == component.component);
        Self {
            name: component.title(),
            cells: overview
                .stages
                .iter()
                .map(|stage| StageView::new(component, stage))
                .collect(),
            steps: steps.map(StepView::new).collect(),
        }
    }
}

impl StageView {
    fn new(component: &Standing, stage: &Stage) -> Option<Self> {
        let stage = component.in_stage(stage)?;
        let pins = standing::pins(stage);
        let notes = standing::notes(component, stage);
        if notes.is_empty() && !stage.versions.is_empty() {
            return Some(Self {
                pins,
                class: "good",
                notes: "up to date".to_owned(),
            });
        }
        Some(Self {
            pins,
            class: if stage.versions.is_empty() {
                "soft"
            } else {
                "warn"
            },
            notes: list(notes.iter().chain(&stage.waiting)),
        })
    }
}

impl<'a> FindingView<'a> {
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

    /// For a list that mixes components.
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
