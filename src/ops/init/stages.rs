//! Works out the stages and the `layout` patterns from the paths of the stacks.
//!
//! A word counts as a stage only if a sibling has another stage in the same position. So `shop-dev`
//! beside `shop-prod` is in dev, while a lone `load-test` or `integration-hub` is in no stage.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use crate::model::settings::StageNames;
use crate::model::{RelPath, Stage};

/// Stage names whose place in an order is plain from the name.
pub const ORDERED: [&str; 17] = [
    "dev",
    "test",
    "testing",
    "tst",
    "qa",
    "int",
    "integration",
    "uat",
    "acceptance",
    "staging",
    "nonprod",
    "non-prod",
    "nonproduction",
    "preprod",
    "pre-prod",
    "preproduction",
    "prod",
];

/// Stage names that say nothing of an order.
pub const UNORDERED: [&str; 12] = [
    "demo",
    "sandbox",
    "sbx",
    "lab",
    "perf",
    "performance",
    "training",
    "review",
    "preview",
    "poc",
    "scratch",
    "playground",
];

/// The stage names that need no further proof. They count if they are a whole name, or if they end
/// a name whose sibling ends in another of them.
const PLAIN: [&str; 7] = [
    "dev", "staging", "nonprod", "non-prod", "preprod", "pre-prod", "prod",
];

/// Folders such as `envs`, whose every subfolder is a stage.
const STAGE_FOLDERS: [&str; 4] = ["env", "envs", "environments", "stages"];

/// With this many teams side by side, `init` writes `{pipeline}` even if some teams have only one
/// stage.
const MANY_CHAINS: usize = 10;

/// The position of the stage's word within a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum WordPosition {
    Whole,
    Last(char),
    First(char),
    Middle(char),
}

/// One word of one name that spells a stage.
struct Mention<'a> {
    folder: RelPath,
    position: WordPosition,
    /// The name with a space in place of the stage's word. Names with the same `rest` are siblings.
    rest: String,
    word: &'a str,
    stage: Stage,
    /// The whole path that ends in the name.
    path: &'a RelPath,
}

/// What the paths of a project show about its stages.
#[derive(Default)]
pub struct StageEvidence {
    pub stages: BTreeSet<Stage>,
    /// The patterns for stages that are only part of a name, such as `apps/*-{stage}`.
    pub layout: Vec<String>,
    /// The patterns in which the stage is a whole name in the path, such as `envs/{stage}`. They are
    /// always collected, but `init` writes them only if some stack would otherwise get its stage from elsewhere.
    pub whole_names: Vec<String>,
    /// For each stage, the globs that match its stacks.
    pub globs: BTreeMap<Stage, BTreeSet<String>>,
    /// The names that were given a stage although the stage's word may only describe something
    /// else, as in `dev-desktops` beside `backup-staging` and `backup-prod`.
    pub guesses: BTreeSet<RelPath>,
    /// The names that stand for a stage, each with that stage and the word that spells it.
    names: BTreeMap<RelPath, (Stage, String)>,
}

impl StageEvidence {
    /// Takes in a name that lies beside names which are stages beyond doubt. `mac-staging` is then in
    /// staging, and `prod-eu` is probably in prod.
    fn add_neighbour(&mut self, mention: &Mention<'_>) {
        if PLAIN.contains(&mention.stage.as_str()) {
            self.stages.insert(mention.stage.clone());
            let after_word = mention.rest.rsplit(' ').next().unwrap_or_default();
            if after_word.contains(char::is_alphabetic) && !self.names.contains_key(mention.path) {
                self.guesses.insert(mention.path.clone());
            }
            self.names
                .entry(mention.path.clone())
                .or_insert((mention.stage.clone(), mention.word.to_owned()));
        }
    }

    /// The innermost name of a path that stands for a stage, with that stage.
    pub fn most_specific(&self, path: &RelPath) -> Option<(&RelPath, &Stage)> {
        let named = path
            .with_ancestors()
            .filter_map(|name| self.names.get_key_value(&name));
        let (name, (stage, _)) = named.max_by_key(|(name, _)| name.segments().count())?;
        Some((name, stage))
    }

    /// The path with `{stage}` in the place of its stage.
    pub fn pattern_of(&self, path: &RelPath) -> Option<String> {
        let (name, _) = self.most_specific(path)?;
        let (before, after) = name.as_str().rsplit_once(&self.names[name].1)?;
        Some(format!(
            "{before}{{stage}}{after}{}",
            &path.as_str()[name.as_str().len()..]
        ))
    }
}

/// Every stage that a word of the path could mean, from the outermost to the innermost.
pub fn named_in(path: &RelPath) -> Vec<Stage> {
    let names: BTreeSet<RelPath> = path
        .with_ancestors()
        .filter(|name| !name.is_root())
        .collect();
    mentions(&names, &known())
        .into_iter()
        .map(|mention| mention.stage)
        .collect()
}

pub fn known() -> StageNames {
    StageNames(
        ORDERED
            .into_iter()
            .chain(UNORDERED)
            .map(Stage::new)
            .collect(),
    )
}

/// Finds the stages in some paths. The paths must have no file extensions.
pub fn find(paths: &BTreeSet<RelPath>) -> StageEvidence {
    let known = known();
    let names: BTreeSet<RelPath> = paths
        .iter()
        .flat_map(|path| path.with_ancestors())
        .filter(|path| !path.is_root())
        .collect();
    let mentions = mentions(&names, &known);
    let mut siblings: BTreeMap<(&RelPath, WordPosition), Vec<&Mention<'_>>> = BTreeMap::new();
    for mention in &mentions {
        siblings
            .entry((&mention.folder, mention.position))
            .or_default()
            .push(mention);
    }

    let mut found = StageEvidence::default();
    // The first pattern that matches decides, so the patterns for inner names come first.
    let mut shapes: BTreeMap<(Reverse<usize>, String), Vec<&RelPath>> = BTreeMap::new();
    let mut folders_with_stages = BTreeSet::new();
    for ((folder, position), group) in siblings {
        let chains = chains(&group);
        let proven = proven_stages(&group, position);
        if proven.is_empty() {
            continue;
        }
        for mention in group
            .iter()
            .filter(|mention| proven.contains(&mention.stage))
        {
            folders_with_stages.insert(folder);
            found.names.insert(
                mention.path.clone(),
                (mention.stage.clone(), mention.word.to_owned()),
            );
            found
                .globs
                .entry(mention.stage.clone())
                .or_default()
                .insert(position.spell("*", mention.word));
        }
        found.stages.extend(proven.iter().copied().cloned());
        if position == WordPosition::Whole && STAGE_FOLDERS.contains(&folder.name()) {
            found
                .stages
                .extend(other_folders(folder, paths, &names, &known));
        }
        let whole_chains = chains.values().filter(|chain| chain.len() > 1).count();
        let are_teams = !matches!(position, WordPosition::Middle(_))
            && (whole_chains >= MANY_CHAINS
                || (whole_chains > 1
                    && whole_chains
                        == chains
                            .values()
                            .filter(|chain| !chain.is_disjoint(&proven))
                            .count()));
        let name = position.spell(if are_teams { "{pipeline}" } else { "*" }, "{stage}");
        shapes
            .entry((Reverse(folder.segments().count()), name))
            .or_default()
            .push(folder);
    }
    for mention in mentions
        .iter()
        .filter(|mention| folders_with_stages.contains(&mention.folder))
    {
        found.add_neighbour(mention);
    }
    for ((_, name), folders) in shapes {
        let patterns = if name == "{stage}" {
            &mut found.whole_names
        } else {
            &mut found.layout
        };
        patterns.push(common_pattern(&folders).join(&name).to_string());
    }
    found
}

impl WordPosition {
    fn spell(self, rest: &str, stage: &str) -> String {
        match self {
            Self::Whole => stage.to_owned(),
            Self::Last(gap) => format!("{rest}{gap}{stage}"),
            Self::First(gap) => format!("{stage}{gap}{rest}"),
            Self::Middle(gap) => format!("{rest}{gap}{stage}{gap}{rest}"),
        }
    }
}

/// Every word of the names that spells a stage. A folder such as `non-prod` that has stages inside
/// it is left out, since it is an account and not a stage.
fn mentions<'a>(names: &'a BTreeSet<RelPath>, known: &StageNames) -> Vec<Mention<'a>> {
    let mut mentions: Vec<Mention<'_>> = names
        .iter()
        .flat_map(|name| mentions_in(name, known))
        .collect();
    let whole = mentions
        .iter()
        .filter(|mention| mention.position == WordPosition::Whole);
    let holders: BTreeSet<RelPath> = whole
        .flat_map(|mention| mention.folder.with_ancestors())
        .collect();
    mentions.retain(|mention| {
        !mention.stage.as_str().starts_with("non")
            || !holders.contains(&mention.folder.join(mention.word))
    });
    mentions
}

/// The words among siblings that are stages beyond doubt.
fn proven_stages<'m>(group: &[&'m Mention<'_>], position: WordPosition) -> BTreeSet<&'m Stage> {
    let plain: BTreeSet<&Stage> = group
        .iter()
        .map(|mention| &mention.stage)
        .filter(|stage| PLAIN.contains(&stage.as_str()))
        .collect();
    let mut proven: BTreeSet<&Stage> = chains(group)
        .into_values()
        .filter(|chain| chain.len() > 1)
        .flatten()
        .collect();
    let is_plain_enough = match position {
        WordPosition::Whole => true,
        WordPosition::Last(_) => plain.len() > 1,
        WordPosition::First(_) | WordPosition::Middle(_) => false,
    };
    if is_plain_enough || !proven.is_empty() {
        proven.extend(plain);
    }
    proven
}

/// Groups sibling names that differ only in their stage, and gives the stages of each group.
fn chains<'m>(group: &[&'m Mention<'_>]) -> BTreeMap<&'m str, BTreeSet<&'m Stage>> {
    let mut chains: BTreeMap<&str, BTreeSet<&Stage>> = BTreeMap::new();
    for mention in group {
        chains
            .entry(&mention.rest)
            .or_default()
            .insert(&mention.stage);
    }
    chains
}

/// The other folders beside known stages, which are taken for stages too. Folders such as `common`
/// and `_shared` are left out.
fn other_folders(
    folder: &RelPath,
    paths: &BTreeSet<RelPath>,
    names: &BTreeSet<RelPath>,
    known: &StageNames,
) -> Vec<Stage> {
    let is_shared = |name: &str| {
        name.starts_with('_')
            || ["common", "shared", "global", "base", "default"]
                .iter()
                .any(|word| name.contains(word))
    };
    let own = names.iter().filter(|name| {
        name.parent() == *folder && !is_shared(name.name()) && mentions_in(name, known).is_empty()
    });
    own.filter(|name| paths.iter().any(|path| path.is_within(name)))
        .map(|name| Stage::new(name.name()))
        .collect()
}

/// The stages that a path's last name mentions. The longest match wins, so `non-prod` is not read
/// as `prod`. A number may follow the word, as in `dev01`.
fn mentions_in<'a>(path: &'a RelPath, known: &StageNames) -> Vec<Mention<'a>> {
    let name = path.name();
    let gaps: Vec<usize> = name
        .match_indices(['-', '_', '.'])
        .map(|(at, _)| at)
        .collect();
    let starts = [0].into_iter().chain(gaps.iter().map(|gap| gap + 1));
    let mut mentions = Vec::new();
    let mut taken = 0;
    for start in starts {
        let ends = gaps
            .iter()
            .copied()
            .chain([name.len()])
            .rev()
            .filter(|end| *end > start && start >= taken);
        let Some((end, stage)) = ends
            .filter_map(|end| {
                Some((
                    end,
                    known.recognise(
                        name[start..end].trim_end_matches(|c: char| c.is_ascii_digit()),
                    )?,
                ))
            })
            .next()
        else {
            continue;
        };
        taken = end;
        let position = match (
            name[..start].chars().next_back(),
            name[end..].chars().next(),
        ) {
            (None, None) => WordPosition::Whole,
            (Some(gap), None) => WordPosition::Last(gap),
            (None, Some(gap)) => WordPosition::First(gap),
            (Some(gap), Some(_)) => WordPosition::Middle(gap),
        };
        mentions.push(Mention {
            folder: path.parent(),
            position,
            rest: format!("{} {}", &name[..start], &name[end..]),
            word: &name[start..end],
            stage: stage.clone(),
            path,
        });
    }
    mentions
}

/// A pattern that matches all the folders, with `*` for each segment in which they differ.
fn common_pattern(folders: &[&RelPath]) -> RelPath {
    let mut segments: Vec<&str> = folders
        .first()
        .into_iter()
        .flat_map(|folder| folder.segments())
        .collect();
    for folder in folders {
        for (common, own) in segments.iter_mut().zip(folder.segments()) {
            if *common != own || own.contains(['{', '}']) {
                *common = "*";
            }
        }
    }
    RelPath::new(&segments.join("/"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::text::list;

    #[test]
    #[rustfmt::skip]
    fn what_paths_show() {
        for (paths, stages, layout) in [
            ("n/pay-dev n/pay-prod n/search-dev n/search-qa", "dev, prod, qa", "n/{pipeline}-{stage}"),
            ("n/pay-dev n/pay-prod n/search-prod n/load-test", "dev, prod", "n/*-{stage}"),
            ("a/x/dev_app a/x/prd_app a/y/dev_db a/y/demo_db", "demo, dev, prod", "a/*/{stage}_*"),
            ("load-test/prod integration-hub/prod dev-portal/prod prod-catalog/prod", "prod", ""),
            ("non-prod/eu/qa/a non-prod/eu/stage/a prod/eu/prod/a", "prod, qa, staging", ""),
            ("non-prod/vpc prod/vpc tools/test", "non-prod, prod", ""),
            ("envs/dev/a envs/qa/a envs/eu2/a envs/_common/a", "dev, eu2, qa", ""),
        ] {
            let found = find(&paths.split(' ').map(RelPath::new).collect());
            assert_eq!(
                (list(&found.stages).as_str(), list(&found.layout).as_str()),
                (stages, layout),
                "{paths}"
            );
        }
    }
}
