//! Histories and projects for the tests of the rules, written on one line and held in memory.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt::Display;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::rules::{self, Base, CheckSettings, Facts};
use super::{Candidates, Direction, Lockstep, MoveRequest};
use crate::history::git_history::{Commit, Position};
use crate::history::receipt::{Receipt, ReceiptSource, Run, RunResult};
use crate::history::record::VersionRange;
use crate::history::timeline::{Apply, Sequence, StepOrigin};
use crate::history::{
    Completeness, Event, GitHistory, Ledger, Ledgers, Presence, Record, Records, Sources, Step,
    Stored, Timeline,
};
use crate::manifest::lock::{Conflicts, Lock};
use crate::model::files::{IgnoreRule, IgnoreRules, MemoryFiles, Past, PastCommit};
use crate::model::provenance::{Patch, PatchEnd, PatchFile, PatchId, PatchedVersion, Provenance};
use crate::model::settings::{LockstepMode, NestedModules, StageNames, StageSettings};
use crate::model::{
    ComponentId, Content, Files, InstanceId, InstanceKind, Location, Pipeline, RelPath, Result,
    Source, Stage, Version,
};

pub use crate::stacks::fixture::MemoryProject;

/// Everything in a story happens at the epoch, and is looked at a week later.
const NOW: Timestamp = Timestamp::constant(7 * 86_400, 0);

pub fn id(stack: &str) -> InstanceId {
    InstanceId {
        stack: stack.into(),
        kind: InstanceKind::new("terraform"),
        name: "vpc".into(),
    }
}

pub fn words(items: impl IntoIterator<Item = impl Display>) -> String {
    let words: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    words.join(" ")
}

/// The history of `vpc`, such as `dev/a: 1 2 3; prod/a: 1; rejected: 2`.
///
/// A stack lists what it ran in each commit, where `-` is nothing and `?` is code without a
/// version. The other keys are `vendored`, `soak`, `lockstep`, `patched`, `dropped`, `absorbed`, and `applied` for the stages that
/// require receipts. After a version, `+` is an apply that succeeded and `!` one that failed.
pub struct Story {
    pub ledger: Ledger,
    pipeline: Pipeline,
    available: Vec<Version>,
}

impl Story {
    pub fn new(text: &str) -> Self {
        let mut ledger = Ledger::empty(&ComponentId::new("vpc"));
        let mut stages = StageSettings::defaults();
        let mut mode = LockstepMode::EveryVersion;
        let mut available = Vec::new();
        for (key, value) in text.split("; ").map(|part| part.split_once(": ").unwrap()) {
            match key {
                "vendored" => available.extend(value.split(' ').map(Version::new)),
                "rejected" => ledger.rejections.extend(value.split(' ').map(rejection)),
                "patched" => ledger.provenance = Arc::new(patched(value)),
                "dropped" | "absorbed" => {
                    let patch = Arc::make_mut(&mut ledger.provenance)
                        .patches
                        .get_mut(&PatchId(1))
                        .unwrap();
                    if key == "dropped" {
                        patch.end = Some(PatchEnd::Dropped);
                    } else {
                        patch.absorbed_in.insert(Version::new(value));
                    }
                }
                "lockstep" => mode = serde_json::from_value(value.into()).unwrap(),
                "applied" => {
                    for stage in &mut stages {
                        stage.require_applied = value.contains(stage.name.as_str()).then_some(true);
                    }
                }
                "soak" => {
                    for stage in &mut stages {
                        stage.soak = Some(value.to_owned().try_into().unwrap());
                    }
                }
                stack => ledger.timelines.push(Timeline {
                    sources: Vec::new(),
                    pipeline: None,
                    id: id(stack),
                    stage: Stage::new(stack.split('/').next().unwrap()),
                    steps: value
                        .split(' ')
                        .enumerate()
                        .map(|(commit, pin)| step(commit, pin.trim_end_matches(['+', '!'])))
                        .collect(),
                    unconfirmed: Vec::new(),
                    former_names: Vec::new(),
                    applies: applies(stack, value),
                }),
            }
        }
        Self {
            ledger,
            pipeline: Pipeline::new(&stages, mode),
            available,
        }
    }

    pub fn lockstep(&self) -> Lockstep<'_> {
        let candidates = Candidates {
            available: self.available.clone(),
            ..Candidates::default()
        };
        Lockstep::new(&self.ledger, &self.pipeline, candidates, NOW)
    }
}

fn step(commit: usize, pin: &str) -> Step {
    let to = match pin {
        "-" => Presence::Absent,
        "?" => Presence::Unversioned,
        version => Presence::At(Version::new(version)),
    };
    let time = Timestamp::UNIX_EPOCH + SignedDuration::from_secs(commit as i64);
    Step {
        to,
        sequence: Sequence {
            position: Position::Commit(commit),
            origin: StepOrigin::Unrecorded,
        },
        stored: None,
        is_by_record: false,
        awaits_landing: false,
        commit: Some(Arc::new(Commit {
            pull_request: None,
            reverted_records: Vec::new(),
            id: commit.to_string(),
            time,
            author: String::new(),
            subject: String::new(),
            has_landed: true,
        })),
    }
}

fn applies(stack: &str, pins: &str) -> Arc<[Apply]> {
    let mut applies = Vec::new();
    for (step, pin) in pins.split(' ').enumerate() {
        let version = pin.trim_end_matches(['+', '!']);
        for sign in pin[version.len()..].chars() {
            let result = if sign == '+' {
                RunResult::Success
            } else {
                RunResult::Failure
            };
            let run = Run {
                hotfix: None,
                committed: None,
                time: Timestamp::UNIX_EPOCH,
                commit: step.to_string(),
                result,
                source: ReceiptSource::Apply,
                author: String::new(),
                url: None,
            };
            let receipt = Receipt {
                id: id(stack),
                component: ComponentId::new("vpc"),
                version: Version::new(version),
                digest: None,
                run: Arc::new(run),
            };
            applies.push(Apply {
                is_of_other_code: false,
                receipt: Arc::new(receipt),
                step: Some(step),
            });
        }
    }
    applies.into()
}

/// One patch, made on the first of the versions. Each has a patched version.
fn patched(versions: &str) -> Provenance {
    let mut provenance = Provenance::default();
    for plain in versions.split(' ').map(Version::new) {
        let patched = provenance.next_patched_version(&plain);
        provenance.patches.entry(PatchId(1)).or_insert(Patch {
            reason: "why".into(),
            made_as: patched.clone(),
            absorbed_in: BTreeSet::new(),
            end: None,
        });
        let file = PatchFile {
            patch: PatchId(1),
            file: RelPath::root(),
            digest: crate::model::Digest::of(""),
        };
        provenance.patched_versions.insert(
            patched,
            PatchedVersion {
                plain,
                patches: vec![file],
            },
        );
    }
    provenance
}

fn rejection(version: &str) -> Arc<Stored> {
    let range = VersionRange {
        from: Version::new(version),
        to: Version::new(version),
    };
    let record = Record {
        component: ComponentId::new("vpc"),
        time: NOW,
        author: String::new(),
        reason: None,
        event: Event::Rejected(range),
    };
    Arc::new(Stored {
        record,
        id: String::new(),
        location: Location::from(&RelPath::root()),
    })
}

/// Git ignores the paths that `.gitignore` names exactly.
impl IgnoreRules for MemoryProject {
    fn ignored_by(&self, paths: &[RelPath]) -> Result<BTreeMap<RelPath, IgnoreRule>> {
        let listed = self
            .inputs()
            .files
            .generated_text(&RelPath::new(".gitignore"))?;
        Ok(paths
            .iter()
            .filter(|path| listed.lines().any(|line| line == path.as_str()))
            .map(|path| {
                (
                    path.clone(),
                    IgnoreRule {
                        pattern: path.to_string(),
                        place: ".gitignore".to_owned(),
                    },
                )
            })
            .collect())
    }
}

impl Past for MemoryProject {
    fn files_at(&self, _: PastCommit<'_>) -> Result<Option<Box<dyn Files + '_>>> {
        Ok(None)
    }

    fn changes_to(&self, _: &RelPath) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
}

/// Every tag stands for a commit that is named after its source.
impl super::sources::RemoteSources for MemoryProject {
    fn tag_of(&self, _: &Source, _: &str, _: &Version) -> Option<Version> {
        None
    }
    fn revisions(&self, sources: &[&Source]) -> Vec<Result<String>> {
        sources
            .iter()
            .map(|source| Ok(source.to_string()))
            .collect()
    }

    fn files(&self, source: &Source, _: Option<&String>) -> Result<MemoryFiles> {
        Ok(MemoryFiles::from_iter([(
            RelPath::new("README.md"),
            Content::plain(source.to_string()),
        )]))
    }
}

/// A project as the rules see it. With no commits, its history is what its records say.
fn read(checkout: &MemoryProject) -> Base<'_> {
    let files = checkout.inputs().files;
    let stacks = checkout.stacks();
    let records = Records::load(files, &StageNames::of(checkout.inputs().stages)).unwrap();
    let stages = checkout.inputs().stages.to_vec();
    let pipeline = Pipeline::new(&stages, LockstepMode::EveryVersion);
    let ledgers: Ledgers = Ledger::all(Sources {
        stacks: &stacks,
        records: &records,
        provenance: &BTreeMap::new(),
        git: &GitHistory::default(),
        pipeline: &pipeline,
        ignore: &[],
    });
    Base {
        files,
        lock: Lock::load(files, Conflicts::Refuse).unwrap(),
        stacks,
        records,
        past_records: HashSet::new(),
        ledgers,
        pipeline,
        stages,
        ignore: Vec::new(),
        undeclared: Vec::new(),
        settings: CheckSettings::default(),
        completeness: Completeness::Whole,
    }
}

/// The names of the rules that `check` finds broken. `settings` is the `check` section of
/// `vend.yaml`.
pub fn findings(
    checkout: &MemoryProject,
    base: Option<&MemoryProject>,
    settings: &str,
    completeness: Completeness,
) -> Vec<rules::Finding> {
    let now = read(checkout);
    let base = base.map(read);
    let settings: CheckSettings = serde_yaml::from_str(settings).unwrap();
    let pipeline = Pipeline::new(checkout.inputs().stages, LockstepMode::EveryVersion);
    let facts = Facts {
        supplied_inputs: &[],
        inputs: checkout.inputs(),
        git: checkout,
        stacks: &now.stacks,
        lock: &now.lock,
        past: checkout,
        sources: checkout,
        manifest_warnings: &[],
        records: &now.records,
        ledgers: &now.ledgers,
        completeness,
        pipeline: &pipeline,
        settings: &settings,
        platforms: &["linux_amd64".to_owned()],
        nested_modules: NestedModules::Remote,
        pages_dir: Some(RelPath::new("pages")),
        now: NOW,
        base: base.as_ref(),
        accounting: base
            .as_ref()
            .map(|base| rules::Accounting::new(base, &now.stacks, &pipeline)),
    };
    rules::check(&facts).unwrap()
}

/// Each row is a story, a request such as `prod 2 hotfix`, and the moves or the start of the refusal.
pub fn expect(direction: Direction, rows: &[(&str, &str, &str)]) {
    for (story, request, expected) in rows {
        let context = format!("`{request}` after `{story}`");
        let parts: Vec<&str> = request.split(' ').collect();
        let version = parts
            .get(1)
            .filter(|part| **part != "-")
            .copied()
            .map(Version::new);
        let request = MoveRequest {
            stage: &Stage::new(parts[0]),
            version: version.as_ref(),
            selects: &|_| true,
            hotfix: parts.contains(&"hotfix"),
        };
        let story = Story::new(story);
        let decision = match direction {
            Direction::Promote => story.lockstep().promote(request),
            Direction::Rollback => story.lockstep().rollback(request),
        };
        match decision {
            Ok(decision) => {
                let moves = decision.moves.iter();
                let moves = moves.map(|moved| format!("{} {}", moved.id.stack, moved.to));
                assert_eq!(words(moves), *expected, "{context}");
            }
            Err(error) => assert!(
                !expected.is_empty() && error.message().starts_with(expected),
                "{context}: {error:?}"
            ),
        }
    }
}
