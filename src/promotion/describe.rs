//! Describes moves in Markdown, for a pull request, for `check --base` and for `diff`.
//!
//! A description shows what changed between two versions, instead of listing the whole new folder.
//! Text from upstream or from a user is escaped, so that it cannot act as markup or mention anyone.

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;

use super::MovedPin;
use super::review::{DueApply, Review};
use crate::history::markdown::escape;
use crate::interface::changelog::Note;
use crate::interface::{Comparison, is_terraform_file};
use crate::model::secret::masked;
use crate::model::text::{after, count, inert, list};
use crate::model::{Diagnostic, PipelineName, Stage, Version};
use crate::policy::Direction;
use crate::policy::rules::{Finding, Relevance};
use crate::policy::trains::waves::{Excluded, Trial};
use crate::promotion::PreparedMove;
use crate::stacks::needs::Applied;

/// The size limit of a description. GitHub accepts 65,536 characters, and a database behind Gitea
/// may accept only that many bytes.
const MAX_BYTES: usize = 60_000;
const MAX_TITLE_CHARS: usize = 200;
const MAX_NOTE_LINES: usize = 80;
const MAX_DIFF_LINES: usize = 500;
/// A longer diff is folded away.
const MAX_OPEN_LINES: usize = 40;
const MAX_LINE_CHARS: usize = 1000;
/// A zero-width space. It is inserted into text such as `@name` or `#12`, so that a forge does not
/// treat the text as a mention or a link.
const BREAK: char = '\u{200b}';

/// The prefixes that make a forge treat a number as a reference to an issue or a pull request.
const BEFORE_A_NUMBER: [&str; 8] = [
    "#",
    "!",
    "GH-",
    "gh-",
    "issues/",
    "pull/",
    "pulls/",
    "merge_requests/",
];

#[derive(Default)]
pub struct Description<'a> {
    pub moves: &'a [PreparedMove],
    pub trials: &'a [Trial],
    pub excluded: &'a [Excluded],
    pub remaining: Vec<String>,
    pub findings: &'a [Finding],
}

/// A heading, with pieces of text that can each be dropped if the description is too long.
struct Section {
    head: String,
    pieces: Vec<String>,
    left_out: usize,
}

pub fn branch_word(text: &str) -> String {
    text.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-")
        .replace("..", "-")
}

pub fn promotion_title(
    what: &str,
    stage: &Stage,
    pipeline: Option<&PipelineName>,
    is_canary: bool,
) -> String {
    let pipeline = after(" of ", pipeline);
    let canary = if is_canary { " (canary)" } else { "" };
    title(&format!("Promote {what} to {stage}{pipeline}{canary}"))
}

pub fn title(line: &str) -> String {
    quiet(&inert(line)).chars().take(MAX_TITLE_CHARS).collect()
}

/// Describes a change for `check --base`, together with the findings.
pub fn change(review: &Review, due: &[DueApply], findings: &[Finding]) -> String {
    let errors = findings
        .iter()
        .filter(|finding| finding.diagnostic.is_error())
        .count();
    let verdict = match errors {
        0 if findings.iter().any(|finding| finding.rule.is_doubt()) => {
            "`vend check` passed, but not everything was seen.".to_owned()
        }
        0 => "`vend check` passed.".to_owned(),
        _ => format!("**`vend check` failed** with {}.", count(errors, "error")),
    };
    let description = Description {
        moves: &review.moves,
        trials: &review.trials,
        findings,
        ..Description::default()
    };
    let mut sections = description.sections();
    let run = |due: &DueApply| Applied {
        stack: due.stack.clone(),
        instance: due.instance.clone(),
    };
    sections.push(Section::new(
        "What needs an apply",
        due.iter().map(|due| item(&run(due).to_string())).collect(),
    ));
    let moves = if review.moves.is_empty() {
        " The change moves no pin."
    } else {
        ""
    };
    format!("{verdict}{moves}\n\n{}", fitted(sections))
}

/// Describes the differences between two versions, for `vend diff`.
pub fn comparison(name: &str, comparison: &Comparison) -> String {
    let head = format!(
        "**{}**\n\n",
        text(&format!(
            "{name} {} to {}: {}",
            comparison.from,
            comparison.to,
            class(comparison, false)
        ))
    );
    let all = Comparisons(vec![(name, comparison)]);
    head + &fitted(vec![
        all.migration(),
        all.changes(),
        all.code(),
        all.other_notes(),
    ])
}

fn class(comparison: &Comparison, is_planned: bool) -> String {
    let remark = if comparison.needs_a_plan() && !is_planned {
        " (no plan was made)"
    } else {
        ""
    };
    format!("{}{remark}", comparison.bump)
}

/// Joins the sections that are not empty, and drops pieces until the text fits in a pull request.
fn fitted(mut sections: Vec<Section>) -> String {
    sections.retain(|section| !section.pieces.is_empty());
    while sections.iter().map(Section::size).sum::<usize>() > MAX_BYTES
        && let Some(longest) = sections.iter_mut().max_by_key(|section| section.size())
    {
        longest.shorten();
    }
    sections
        .iter()
        .map(Section::text)
        .collect::<Vec<_>>()
        .join("\n")
}

/// Whether every stack that moves was planned, and no plan changes anything.
pub fn has_only_empty_plans(moves: &[PreparedMove]) -> bool {
    let is_empty = |moved: &PreparedMove| {
        let planned = |pin: &MovedPin| {
            moved.plans.iter().any(|planned| {
                planned.id.stack == pin.id.stack
                    && planned
                        .applied
                        .instance
                        .as_ref()
                        .is_none_or(|name| *name == pin.id.name)
            })
        };
        moved.moves.iter().all(planned)
            && moved
                .plans
                .iter()
                .all(|planned| planned.summary.is_empty() && planned.summary.forget == 0)
    };
    moves.iter().any(|moved| !moved.plans.is_empty()) && moves.iter().all(is_empty)
}

impl Description<'_> {
    pub fn to_markdown(&self) -> String {
        let mut sections = self.sections();
        sections.push(Section::new(
            "What was left out",
            self.excluded.iter().map(exclusion).collect(),
        ));
        sections.push(Section::new(
            "Waves that remain",
            self.remaining.iter().map(|wave| item(wave)).collect(),
        ));
        fitted(sections)
    }

    fn sections(&self) -> Vec<Section> {
        let mut trials = self.trials();
        if trials.is_empty()
            && self
                .moves
                .iter()
                .any(|moved| moved.kind == Direction::Promote)
        {
            trials.push("Nowhere yet.".to_owned());
        }
        let compared = self.moves.iter().flat_map(|moved| {
            moved
                .interface
                .iter()
                .map(|comparison| (moved.component.as_str(), comparison))
        });
        let all = Comparisons(compared.collect());
        let open = || self.findings.iter().filter(|finding| finding.is_open());
        let errors = open()
            .map(|finding| &finding.diagnostic)
            .filter(|problem| problem.is_error());
        let warnings = open()
            .filter(|finding| finding.relevance == Relevance::OfTheChange)
            .map(|finding| &finding.diagnostic)
            .filter(|problem| !problem.is_error());
        vec![
            Section::new(
                "Fix before you merge",
                self.moves
                    .iter()
                    .flat_map(|moved| &moved.missing)
                    .chain(errors)
                    .map(problem)
                    .collect(),
            ),
            self.table(),
            Section::new(
                "Check before you apply",
                self.moves
                    .iter()
                    .flat_map(|moved| &moved.remarks)
                    .chain(warnings)
                    .map(problem)
                    .collect(),
            ),
            all.migration(),
            all.changes(),
            Section::new("Edits besides the pins", self.edits()),
            Section::new("Plans", self.plans()),
            all.code(),
            Section::new("Where it has been applied", trials),
            all.other_notes(),
        ]
    }

    fn table(&self) -> Section {
        let mut rows = Vec::new();
        for moved in self.moves {
            let mut stacks: BTreeMap<_, BTreeSet<&str>> = BTreeMap::new();
            for pin in &moved.moves {
                stacks
                    .entry((
                        pin.from.as_ref().map_or("no version", Version::as_str),
                        &pin.to,
                    ))
                    .or_default()
                    .insert(&pin.id.stack);
            }
            for ((from, to), stacks) in stacks {
                let class = match moved
                    .interface
                    .iter()
                    .find(|comparison| comparison.from == from)
                {
                    Some(comparison) => class(comparison, !moved.plans.is_empty()),
                    None => "not compared".to_owned(),
                };
                let cells = [
                    moved.component.as_str(),
                    from,
                    to.as_str(),
                    &class,
                    &list(stacks),
                ]
                .map(text);
                rows.push(format!("| {} |", cells.join(" | ")));
            }
        }

        let mut section = Section::new("What moves", rows);
        section.head += "| Component | From | To | Class | Stacks |\n|---|---|---|---|---|\n";
        section
    }

    /// Lists the edits to callers. An edit that many stacks share is listed once.
    fn edits(&self) -> Vec<String> {
        let mut stacks: indexmap::IndexMap<_, BTreeSet<&str>> = indexmap::IndexMap::new();
        for moved in self.moves {
            for edit in &moved.edits {
                stacks
                    .entry((&moved.component, &edit.what))
                    .or_default()
                    .insert(&edit.id.stack);
            }
        }
        stacks
            .into_iter()
            .map(|((component, what), stacks)| {
                item(&format!("{component} in {}: {what}", list(stacks)))
            })
            .collect()
    }

    fn plans(&self) -> Vec<String> {
        let plans = self.moves.iter().flat_map(|moved| &moved.plans);
        let by_run: BTreeMap<_, _> = plans
            .map(|planned| (&planned.applied, &planned.summary))
            .collect();
        let mut lines = Vec::from_iter(
            has_only_empty_plans(self.moves).then(|| "Every plan is empty.\n".to_owned()),
        );
        for (run, summary) in by_run {
            lines.push(item(&format!("{run}: {summary}")));
            let moves = summary.moves.iter().map(|moved| format!("moves {moved}"));
            lines.extend(
                summary
                    .destruction()
                    .chain(moves)
                    .map(|line| format!("  {}", item(&line))),
            );
        }
        lines
    }

    /// Describes, for each version and stage, how long the version has been applied in the stage's
    /// stacks.
    fn trials(&self) -> Vec<String> {
        let mut groups: indexmap::IndexMap<_, Vec<&Trial>> = indexmap::IndexMap::new();
        for trial in self.trials {
            groups
                .entry((
                    &trial.component,
                    &trial.version,
                    &trial.stage,
                    trial.applied_for.is_some(),
                ))
                .or_default()
                .push(trial);
        }
        let mut lines = Vec::new();
        for trials in groups.into_values() {
            let Trial {
                component,
                version,
                stage,
                ..
            } = trials[0];
            let stacks = list(trials.iter().map(|trial| &trial.stack));
            let how_long = match trials.iter().filter_map(|trial| trial.applied_for).min() {
                Some(length) => format!("for {}", roughly(length)),
                None => "with no receipt".to_owned(),
            };
            lines.push(item(&format!(
                "{component} {version} in {stage}, {how_long}: {stacks}"
            )));
        }
        lines
    }
}

/// Pairs of versions, each with the name of its component. A pair that several stages take is shown once.
struct Comparisons<'a>(Vec<(&'a str, &'a Comparison)>);

impl Comparisons<'_> {
    fn section(&self, title: &str, pieces: impl Fn(&str, &Comparison) -> Vec<String>) -> Section {
        let all: indexmap::IndexSet<String> = self
            .0
            .iter()
            .flat_map(|(name, comparison)| pieces(name, comparison))
            .collect();
        Section::new(title, all.into_iter().collect())
    }

    fn changes(&self) -> Section {
        self.section("What changes", |name, comparison| {
            let mut lines = Vec::new();
            for change in &comparison.changes {
                let effects = (!change.effects.is_empty()).then(|| list(&change.effects));
                lines.push(item(&format!(
                    "{name}, {}: {}{}",
                    change.bump,
                    change.message,
                    after("; ", effects)
                )));
            }
            for (what, addresses) in [
                ("adds", &comparison.added_resources),
                ("changes the arguments of", &comparison.changed_resources),
            ] {
                lines.extend(
                    (!addresses.is_empty())
                        .then(|| item(&format!("{name} {what} {}", addresses.join(", ")))),
                );
            }
            lines
        })
    }

    /// Builds the section with the code diff. The changelog is left out, because it has sections of
    /// its own.
    fn code(&self) -> Section {
        self.section("Code", |name, comparison| {
            let files = comparison
                .files
                .iter()
                .filter(|(file, _)| !file.as_str().eq_ignore_ascii_case("CHANGELOG.md"));
            let mut diffs: Vec<_> = files
                .map(|(file, change)| {
                    (
                        !is_terraform_file(file),
                        file,
                        masked(&change.unified(file, 1)),
                    )
                })
                .collect();
            diffs.sort();
            let link = after(
                " · ",
                comparison
                    .link
                    .as_ref()
                    .map(|link| format!("[upstream's comparison]({link})")),
            );
            let mut pieces = vec![format!(
                "**{}**{link}\n",
                text(&format!("{name} {} to {}", comparison.from, comparison.to))
            )];
            pieces.extend(diffs.into_iter().map(|(_, file, diff)| {
                let (lines, block) = (diff.lines().count(), fenced("diff", &diff, MAX_DIFF_LINES));
                if lines <= MAX_OPEN_LINES {
                    return block;
                }
                let name = file.as_str().replace(
                    |c: char| !c.is_ascii_alphanumeric() && !"./_-".contains(c),
                    "?",
                );
                format!(
                    "<details><summary>{name}, {lines} lines</summary>\n\n{block}\n</details>\n"
                )
            }));
            pieces
        })
    }

    fn migration(&self) -> Section {
        self.notes("Migration", |note| note.migration.as_deref())
    }

    fn other_notes(&self) -> Section {
        self.notes("Upstream's notes", |note| Some(&note.text))
    }

    fn notes(&self, title: &str, part: fn(&Note) -> Option<&str>) -> Section {
        self.section(title, |name, comparison| {
            let bodies = comparison.notes.iter().filter_map(|note| {
                Some((&note.title, part(note).filter(|body| !body.is_empty())?))
            });
            bodies
                .map(|(title, body)| {
                    format!(
                        "**{}: {}**\n\n{}",
                        text(name),
                        text(title),
                        fenced("text", body, MAX_NOTE_LINES)
                    )
                })
                .collect()
        })
    }
}

fn problem(problem: &Diagnostic) -> String {
    let mut lines = vec![item(&format!(
        "{}{}",
        problem.message,
        after(", at ", problem.location.as_ref())
    ))];
    if !problem.details.is_empty() {
        lines.extend(
            fenced("text", &problem.details.join("\n"), MAX_NOTE_LINES)
                .lines()
                .map(|line| format!("  {line}")),
        );
    }
    lines.extend(problem.hints.iter().map(|hint| format!("  {}", item(hint))));
    lines.join("\n")
}

impl Section {
    fn new(title: &str, pieces: Vec<String>) -> Self {
        Self {
            head: format!("## {title}\n\n"),
            pieces,
            left_out: 0,
        }
    }

    fn size(&self) -> usize {
        self.pieces.iter().map(|piece| piece.len() + 1).sum()
    }

    fn shorten(&mut self) {
        let kept = self.pieces.len() * 9 / 10;
        self.left_out += self.pieces.len() - kept;
        self.pieces.truncate(kept);
    }

    fn text(&self) -> String {
        let mut text = format!("{}{}\n", self.head, self.pieces.join("\n"));
        if self.left_out > 0 {
            text += &format!(
                "\nThere is no room for {} more; `vend diff` and `vend rollout` show them.\n",
                self.left_out
            );
        }
        text
    }
}

fn exclusion(excluded: &Excluded) -> String {
    let line = item(&format!("{}: {}", excluded.label(), excluded.why));
    match &excluded.command {
        Some(command) => format!("{line}. Next: `{}`", inert(command).replace('`', "'")),
        None => line,
    }
}

fn roughly(length: SignedDuration) -> String {
    let minutes = usize::try_from(length.as_mins()).unwrap_or(0);
    match minutes {
        0..120 => count(minutes, "minute"),
        120..2880 => count(minutes / 60, "hour"),
        _ => count(minutes / 1440, "day"),
    }
}

fn item(line: &str) -> String {
    format!("- {}", text(line))
}

fn text(line: &str) -> String {
    escape(&quiet(
        &line.chars().take(MAX_LINE_CHARS).collect::<String>(),
    ))
}

/// Wraps lines in a fenced code block, with a fence that none of the lines can close.
fn fenced(language: &str, body: &str, limit: usize) -> String {
    let mut lines: Vec<String> = body
        .lines()
        .take(limit)
        .map(|line| {
            quiet(&inert(&line.replace('\t', "    ")))
                .chars()
                .take(MAX_LINE_CHARS)
                .collect()
        })
        .collect();
    if body.lines().count() > limit {
        lines.push(format!(
            "… and {}",
            count(body.lines().count() - limit, "more line")
        ));
    }
    let longest = lines
        .iter()
        .flat_map(|line| line.split(|c| c != '`'))
        .map(str::len)
        .max();
    let fence = "`".repeat(longest.unwrap_or(0).max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}\n", lines.join("\n"))
}

/// Escapes text so that it mentions nobody and closes no issue, even if the text ends up in a
/// commit message.
fn quiet(line: &str) -> String {
    let mut quiet = String::new();
    let mut before = ' ';
    let mut rest = line.chars().peekable();
    while let Some(c) = rest.next() {
        quiet.push(c);
        let is_mention = c == '@'
            && !before.is_ascii_alphanumeric()
            && rest.peek().is_some_and(|next| !"@ ".contains(*next));
        let is_reference = BEFORE_A_NUMBER.iter().any(|start| quiet.ends_with(start))
            && rest.peek().is_some_and(char::is_ascii_digit);
        if is_mention || is_reference {
            quiet.push(BREAK);
        }
        before = c;
    }
    quiet
}
