//! An open project, with everything that commands share.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use jiff::Timestamp;

use super::past;
use super::survey::Survey;
use crate::fetch::{Fetcher, Imports, Network};
use crate::history::git_history::{GitHistory, Pinned};
use crate::history::record::{self, Kind};
use crate::history::{Ledger, Record, Records, markdown};
use crate::manifest::Layout;
use crate::manifest::lock::Conflicts;
use crate::model::diagnostic::Severity;
use crate::model::family::Families;
use crate::model::text::unknown;
use crate::model::{
    ChangeSet, Diagnostic, Error, Files, Observer, ProjectEnv, RelPath, Result, Settings, Stage,
};
use crate::stacks::atmos::{Config, discover};
use crate::stacks::{Inputs, Stacks, names};
use crate::sys::{clock, repo};
use crate::workspace::{self, Commits, Intent, Workspace};

pub struct Project<'a> {
    pub env: &'a ProjectEnv,
    pub observer: &'a dyn Observer,
    pub workspace: Workspace,
    pub settings: Settings,
    pub config_files: Vec<RelPath>,
    pub atmos: Config,
    pub now: Timestamp,
    pub imports: Imports<'a>,
    author: OnceLock<String>,
}

impl<'a> Project<'a> {
    pub fn open(
        env: &'a ProjectEnv,
        observer: &'a dyn Observer,
        intent: Intent,
        network: Network,
    ) -> Result<Self> {
        let workspace = Workspace::open(env, intent, observer)?;
        let settings = workspace::settings(&workspace.disk)?;
        let config_files = discover::config_files(&workspace.disk, env, &settings)?;
        let atmos = Config::load(&workspace.disk, env, &config_files)?;
        observer.trace(&format!(
            "project {}, Atmos configuration {}",
            env.root.display(),
            atmos.file.as_ref().map_or("none", RelPath::as_str)
        ));
        let mut fetcher = Fetcher::new(env, observer, network);
        fetcher.signers.clone_from(&settings.signatures);
        let imports = Imports::new(fetcher);
        Ok(Self {
            env,
            observer,
            workspace,
            settings,
            config_files,
            atmos,
            now: clock::now(),
            imports,
            author: OnceLock::new(),
        })
    }

    pub fn files(&self) -> &dyn Files {
        &self.workspace.disk
    }

    pub fn fetcher(&self) -> &Fetcher<'a> {
        &self.imports.fetcher
    }

    pub fn inputs<'f>(&'f self, files: &'f dyn Files) -> Inputs<'f> {
        Inputs {
            files,
            env: self.env,
            settings: &self.settings,
            atmos: &self.atmos,
            remote: &self.imports,
        }
    }

    pub fn layout(&self) -> Layout<'_> {
        Layout {
            env: self.env,
            base: &self.atmos.base,
            vendor_path: self.atmos.vendor_path.as_ref(),
            component_bases: self.atmos.vendored_bases(),
        }
    }

    pub fn survey(&self) -> Result<Survey<'_>> {
        let survey = Survey::take(self, self.files(), Conflicts::Refuse)?;
        self.warn_of_misspelt_stages(&survey);
        Ok(survey)
    }

    pub fn warn_of_misspelt_stages(&self, survey: &Survey<'_>) {
        let warnings = self.settings.misspelt_stages(&survey.stacks.instances);
        warnings
            .into_iter()
            .for_each(|warning| self.observer.notice(warning));
    }

    /// What git shows of the pins.
    pub fn past(&self) -> GitHistory {
        let read = || {
            let Some(commits) = Commits::open(self.env)? else {
                return Ok(GitHistory {
                    is_whole: true,
                    ..GitHistory::default()
                });
            };
            let past = commits
                .find("HEAD")
                .map(|head| past::read(self, &commits, head))
                .transpose()?
                .unwrap_or_default();
            if commits.is_shallow() {
                self.observer.notice(
                    Diagnostic::note(
                        "this clone is shallow, so older history is known only from the record",
                    )
                    .hint("`git fetch --unshallow` gets the rest"),
                );
            }
            Ok(GitHistory {
                is_whole: !commits.is_shallow(),
                ..past
            })
        };
        // A rollback must work even where git's history cannot be read.
        read().unwrap_or_else(|error: Error| {
            error.diagnostics.into_iter().for_each(|problem| {
                self.observer.notice(
                    problem
                        .with_severity(Severity::Warning)
                        .detail("going by the record alone"),
                )
            });
            GitHistory::default()
        })
    }

    pub fn ledgers(
        &self,
        survey: &Survey<'_>,
        records: &Records,
        past: &GitHistory,
    ) -> BTreeMap<String, Ledger> {
        ledgers(&survey.stacks, &survey.families, records, past)
    }

    /// One component's ledger, which is empty if it was never pinned.
    pub fn ledger(&self, survey: &Survey<'_>, records: &Records, component: &str) -> Ledger {
        let found = self
            .ledgers(survey, records, &self.past())
            .remove(component);
        found.unwrap_or_else(|| Ledger {
            component: component.to_owned(),
            ..Ledger::default()
        })
    }

    /// The stage that a name on the command line means.
    pub fn stage<'s>(&self, name: &str, in_use: impl Iterator<Item = &'s Stage>) -> Result<Stage> {
        let named = self.settings.named_stages().0.into_iter();
        let known = crate::model::stage::Pipeline(
            named
                .chain(self.settings.pipeline().arrange(in_use))
                .collect(),
        );
        known
            .recognise(name)
            .cloned()
            .ok_or_else(|| unknown("stage", name, known.0.iter().map(Stage::as_str)).into())
    }

    pub fn record(&self, kind: Kind, component: &str, reason: Option<&str>) -> Record {
        let author = self
            .author
            .get_or_init(|| repo::author(&self.env.root, &self.env.variables));
        let mut record = Record::new(kind, component, self.now, author);
        record.reason = reason
            .map(str::trim)
            .filter(|reason| !reason.is_empty())
            .map(str::to_owned);
        record
    }

    pub fn records(&self, files: &dyn Files) -> Result<Records> {
        Records::load(files, &self.settings.named_stages())
    }

    /// Appends records, and writes their components' pages again.
    pub fn write_history(
        &self,
        files: &dyn Files,
        records: &[Record],
        force: bool,
    ) -> Result<ChangeSet> {
        let mut changes = record::append(files, &self.settings.named_stages(), records)?;
        let components: std::collections::BTreeSet<&str> = records
            .iter()
            .map(|record| record.component.as_str())
            .collect();
        let pages = self.pages(&changes.over(files), components, force)?;
        changes.extend(pages);
        Ok(changes)
    }

    pub fn pages<'c>(
        &self,
        files: &dyn Files,
        components: impl IntoIterator<Item = &'c str>,
        force: bool,
    ) -> Result<ChangeSet> {
        let records = self.records(files)?;
        let mut changes = ChangeSet::default();
        for component in components {
            let path = markdown::path(&self.settings, component);
            let mut page = markdown::render(&self.settings, component, records.of(component));
            let old = match files.generated_text(&path) {
                Err(_) if force => String::new(),
                old => old?,
            };
            if !force {
                markdown::guard(&path, &old, &page)?;
            }
            if old.contains("\r\n") {
                page = page.replace('\n', "\r\n");
            }
            changes.write(files, &path, &page)?;
        }
        Ok(changes)
    }
}

pub fn ledgers(
    stacks: &Stacks,
    families: &Families,
    records: &Records,
    past: &GitHistory,
) -> BTreeMap<String, Ledger> {
    Ledger::all(&stacks.instances, records, past, &|pinned| match pinned {
        Pinned::Remote { component, version } => (component.clone(), version.clone()),
        Pinned::Module { address, version } => (
            names::of_module(address, &stacks.ambiguous),
            version.clone(),
        ),
        Pinned::Folder { base, dir } => {
            let named = names::of_folder(base, dir, families, &stacks.ambiguous);
            (named.component, named.member.map(|(_, version)| version))
        }
    })
}
