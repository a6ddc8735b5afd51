//! Plans a module's callers against the code that is about to be released.

mod components;

use std::cmp::Reverse;
use std::path::Path;

use serde::Serialize;

use super::Request;
use crate::fetch::Network;
use crate::gate::Scratch;
use crate::interface::is_terraform_file;
use crate::interface::plan::Summary;
use crate::model::address::short_name;
use crate::model::files::MemoryFiles;
use crate::model::{ChangeSet, Content, Diagnostic, Files, Observer, ProjectEnv, RelPath, Result};
use crate::project::Project;
use crate::promotion::plan;
use crate::stacks::terraform::{self, Call, Folder};
use crate::sys::disk::Disk;
use crate::sys::fs::AtPath;
use crate::workspace::{self, Intent};

/// Where the module's repository stands in a consumer's scratch copy.
const CANDIDATE_DIR: &str = "vend-candidate";

/// A root that calls the module, and what the release would do there.
#[derive(Clone, Serialize)]
pub struct Consumer {
    pub root: String,
    pub plan: Summary,
}

impl Consumer {
    fn new(root: String, plan: Summary, observer: &dyn Observer) -> Self {
        if !plan.saw_state {
            observer.notice(
                Diagnostic::warning(format!("the plan of {root} saw no state"))
                    .hint("check its backend: this plan proves nothing"),
            );
        }
        Self { root, plan }
    }

    pub fn destruction(&self) -> impl Iterator<Item = String> {
        self.plan
            .destruction()
            .map(|what| format!("the plan of {} {what}", self.root))
    }
}

pub fn plan(project: &Project<'_>, request: &Request, code: &MemoryFiles) -> Result<Vec<Consumer>> {
    let name = if request.dir.is_root() {
        project.env.name()
    } else {
        request.dir.name().to_owned()
    };
    let candidate = Candidate {
        project,
        dir: &request.dir,
        name,
        code,
    };
    let mut consumers = Vec::new();
    for given in &request.consumers {
        let found = candidate.plan_below(given)?;
        if found.is_empty() {
            return Diagnostic::error(format!(
                "nothing in {} calls `{}`",
                given.display(),
                candidate.name
            ))
            .hint("name a root or a checkout that does")
            .fail();
        }
        consumers.extend(found);
    }
    Ok(consumers)
}

/// Why the plans say nothing of the release, if they do not.
pub fn why_unproven(consumers: &[Consumer]) -> Option<&'static str> {
    if consumers.is_empty() {
        return Some("none was named with `--consumer`");
    }
    consumers
        .iter()
        .any(|consumer| !consumer.plan.saw_state)
        .then_some("a plan saw no state, and so proves nothing")
}

/// The module as it would be released.
struct Candidate<'a> {
    project: &'a Project<'a>,
    dir: &'a RelPath,
    name: String,
    code: &'a MemoryFiles,
}

impl Candidate<'_> {
    /// Plans each root in or below a folder that calls the module.
    fn plan_below(&self, given: &Path) -> Result<Vec<Consumer>> {
        let dir = given.canonicalize().at("read", given)?;
        let top = crate::sys::git::top(&dir).unwrap_or_else(|| dir.clone());
        let disk = Disk::new(&top);
        let start = RelPath::between(&top, &dir);
        let env = workspace::locate(&dir, self.project.env.variables.clone())?;
        let theirs = Project::open(&env, self.project.observer, Intent::Read, Network::Online)?;
        let mut consumers = components::plan(self, &theirs, &RelPath::between(&env.root, &dir))?;
        // A component has no backend or variables without its stack.
        let components: Vec<RelPath> = theirs
            .atmos
            .component_dirs()
            .iter()
            .map(|dir| env.prefix().join(dir.as_str()))
            .collect();
        let mut roots = terraform::folders(&disk, &components)?;
        roots.retain(|root| {
            root.is_within(&start) && (*root == start || terraform::may_be_root(root))
        });
        if consumers.is_empty() && !roots.contains(&start) {
            roots.push(start.clone());
        }

        let observer = self.project.observer;
        let terraform = plan::terraform(self.project, plan::DEFAULT_TIMEOUT);
        for root in roots {
            let folder = Folder::read(
                &disk,
                &ProjectEnv::at(&top),
                &root,
                self.project.settings.program(),
            )?;
            let changes = self.redirect(&disk, &root, &folder.calls)?;
            if changes.is_empty() {
                continue;
            }
            let scratch = Scratch::of(&changes.over(&disk))?;
            scratch.make_repository();
            for (file, content) in self.files()? {
                scratch.write(&file, &content.bytes)?;
            }
            let setup = terraform::plan_setup(&disk, &folder)?;
            let shown = root
                .seen_from(&start)
                .under(given)
                .display()
                .to_string()
                .trim_end_matches('/')
                .to_owned();
            let plan = observer
                .during(&format!("Planning {shown}"), || {
                    terraform.plan(&scratch, &setup)
                })?
                .unwrap_or_default();
            consumers.push(Consumer::new(shown, plan, observer));
        }
        Ok(consumers)
    }

    /// A module that is a whole repository, such as `terraform-aws-vpc`, is also called by the end
    /// of its name.
    fn is_at(&self, address: &str) -> bool {
        let called = short_name(address);
        called == self.name || (self.dir.is_root() && self.name.ends_with(&format!("-{called}")))
    }

    fn place(&self) -> RelPath {
        RelPath::new(CANDIDATE_DIR).join(self.dir.as_str())
    }

    /// The changes that point a root's calls of the module at the copy, which has no `version`.
    fn redirect(&self, files: &dyn Files, root: &RelPath, calls: &[Call]) -> Result<ChangeSet> {
        let source = format!(
            "\"{}{}\"",
            if root.is_root() { "./" } else { "" },
            self.place().seen_from(root)
        );
        let mut edits = Vec::new();
        for call in calls.iter().filter(|call| self.is_at(&call.address)) {
            edits.push((call.source.clone(), source.as_str()));
            if let Some(mut attribute) = call.version_attribute.clone() {
                let text = files.text(&attribute.file)?.unwrap_or_default();
                let value = attribute.bytes.start;
                attribute.bytes.start = text[..value].rfind("version").unwrap_or(value);
                edits.push((attribute, ""));
            }
        }
        edits.sort_by_key(|(span, _)| Reverse(span.bytes.start));
        let mut changes = ChangeSet::default();
        for (span, replacement) in edits {
            let mut text = changes.over(files).text(&span.file)?.unwrap_or_default();
            text.replace_range(span.bytes, replacement);
            changes.write(files, &span.file, &text)?;
        }
        Ok(changes)
    }

    /// The module's repository, at its place in a consumer's scratch copy.
    fn files(&self) -> Result<Vec<(RelPath, Content)>> {
        let files = self.project.files();
        let mut found = Vec::new();
        // The module may call its neighbours by relative paths.
        for file in files.walk(&RelPath::root(), &|dir| !dir.name().starts_with('.'))? {
            if is_terraform_file(&file)
                && let Some(content) = files.read(&file)?
            {
                found.push((RelPath::new(CANDIDATE_DIR).join(file.as_str()), content));
            }
        }
        found.extend(self.code.placed(&self.place()));
        Ok(found)
    }
}
