//! A pull request's title and description. What upstream or a user wrote stays text in them.

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;

use crate::history::markdown::escape;
use crate::interface::change::{Difference, DifferenceKind};
use crate::interface::changelog::Note;
use crate::model::text::{after, count, inert, list};
use crate::model::{ComponentId, PipelineName, Stage, Version};
use crate::policy::trains::waves::{Excluded, Trial};
use crate::promotion::PreparedMove;

/// GitHub takes 65,536 characters, and a database behind Gitea may take as many bytes.
const MAX_BYTES: usize = 60_000;
const MAX_TITLE_CHARS: usize = 200;
const MAX_NOTE_LINES: usize = 80;
const MAX_LINE_CHARS: usize = 1000;
/// Stands between two characters that a forge would act on together, and does not show.
const BREAK: char = '\u{200b}';

/// What makes a number refer to an issue or a pull request.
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

pub struct Description<'a> {
    pub moves: &'a [PreparedMove],
    pub trials: &'a [Trial],
    pub excluded: &'a [Excluded],
    pub remaining: Vec<String>,
}

/// A heading, with the pieces that can each be left out for room.
struct Section {
    head: String,
    pieces: Vec<String>,
    left_out: usize,
}

pub fn branch_word(text: &str) -> String {
    text.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-")
        .replace("..", "-")
}

pub fn title(
    what: &str,
    stage: &Stage,
    pipeline: Option<&PipelineName>,
    is_canary: bool,
) -> String {
    let pipeline = after(" of ", pipeline);
    let canary = if is_canary { " (canary)" } else { "" };
    quiet(&inert(&format!(
        "Promote {what} to {stage}{pipeline}{canary}"
    )))
    .chars()
    .take(MAX_TITLE_CHARS)
    .collect()
}

impl Description<'_> {
    pub fn to_markdown(&self) -> String {
        let trials = self.trials();
        let mut sections = vec![
            Section::new("Fix before you merge", self.breakages()),
            self.table(),
            Section::new("Migration", self.notes(|note| note.migration.as_deref())),
            Section::new("What changes", self.changes()),
            Section::new("Plans", self.plans()),
            Section::new(
                "Where it has been applied",
                if trials.is_empty() {
                    vec!["Nowhere yet.".to_owned()]
                } else {
                    trials
                },
            ),
            Section::new(
                "What stayed off",
                self.excluded.iter().map(exclusion).collect(),
            ),
            Section::new("Upstream's notes", self.notes(|note| Some(&note.text))),
            Section::new(
                "Waves that remain",
                self.remaining.iter().map(|wave| item(wave)).collect(),
            ),
        ];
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
                    Some(comparison) => comparison.bump.to_string(),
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

    /// Each change to an interface, with its component.
    fn differences(&self) -> impl Iterator<Item = (&ComponentId, &Difference)> {
        self.moves.iter().flat_map(|moved| {
            let changes = moved
                .interface
                .iter()
                .flat_map(|compared| &compared.changes);
            changes.map(|change| (&moved.component, change))
        })
    }

    /// The inputs that a stack would be refused for.
    fn breakages(&self) -> Vec<String> {
        let kinds = [DifferenceKind::InputRemoved, DifferenceKind::InputRequired];
        let mut lines = Vec::new();
        for (component, change) in self.differences() {
            if kinds.contains(&change.kind) && !change.effects.is_empty() {
                let (name, effects) = (&change.name, list(&change.effects));
                lines.push(item(&format!("{component}, input {name}: {effects}")));
            }
        }
        lines
    }

    fn changes(&self) -> Vec<String> {
        let line = |(component, change): (_, &Difference)| {
            let effects = (!change.effects.is_empty()).then(|| list(&change.effects));
            let (bump, message, effects) = (change.bump, &change.message, after("; ", effects));
            item(&format!("{component}, {bump}: {message}{effects}"))
        };
        self.differences().map(line).collect()
    }

    fn plans(&self) -> Vec<String> {
        let plans = self.moves.iter().flat_map(|moved| &moved.plans);
        let by_run: BTreeMap<_, _> = plans
            .map(|planned| (&planned.applied, &planned.summary))
            .collect();
        let lines = by_run.into_iter();
        lines
            .map(|(run, summary)| item(&format!("{run}: {summary}")))
            .collect()
    }

    /// For each version and stage, how long it has run in all the stacks that have applied it.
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

    fn notes(&self, part: fn(&Note) -> Option<&str>) -> Vec<String> {
        let mut pieces = indexmap::IndexSet::new();
        for moved in self.moves {
            for note in moved
                .interface
                .iter()
                .flat_map(|comparison| &comparison.notes)
            {
                if let Some(body) = part(note).filter(|body| !body.is_empty()) {
                    pieces.insert(format!(
                        "**{}: {}**\n\n{}",
                        text(moved.component.as_str()),
                        text(&note.title),
                        fenced(body)
                    ));
                }
            }
        }
        pieces.into_iter().collect()
    }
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
        Some(command) => format!("{line}. To go on: `{}`", inert(command).replace('`', "'")),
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

/// Lines as a block of code, which none of them can end.
fn fenced(body: &str) -> String {
    let mut lines: Vec<String> = body
        .lines()
        .take(MAX_NOTE_LINES)
        .map(|line| quiet(&inert(line)).chars().take(MAX_LINE_CHARS).collect())
        .collect();
    if body.lines().count() > MAX_NOTE_LINES {
        lines.push("…".to_owned());
    }
    let longest = lines
        .iter()
        .flat_map(|line| line.split(|c| c != '`'))
        .map(str::len)
        .max();
    let fence = "`".repeat(longest.unwrap_or(0).max(2) + 1);
    format!("{fence}text\n{}\n{fence}\n", lines.join("\n"))
}

/// Text that mentions no one and closes no issue, also where it ends up in a commit's message.
fn quiet(line: &str) -> String {
    let mut quiet = String::new();
    let mut before = ' ';
    let mut rest = line.chars().peekable();
    while let Some(c) = rest.next() {
        quiet.push(c);
        let is_mention = c == '@' && !before.is_ascii_alphanumeric();
        let is_reference = BEFORE_A_NUMBER.iter().any(|start| quiet.ends_with(start))
            && rest.peek().is_some_and(char::is_ascii_digit);
        if is_mention || is_reference {
            quiet.push(BREAK);
        }
        before = c;
    }
    quiet
}
