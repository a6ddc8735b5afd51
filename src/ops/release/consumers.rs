//! Plans a module's callers against the code that is about to be released.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::Serialize;

use super::Request;
use crate::fetch::Network;
use crate::gate::Scratch;
use crate::interface::plan::Summary;
use crate::interface::{Module, is_terraform_file};
use crate::manifest::target::Target;
use crate::model::Cause;
use crate::model::Severity;
use crate::model::address::{identity, normalised};
use crate::model::files::MemoryFiles;
use crate::model::{
    ChangeSet, ComponentId, Content, Diagnostic, Files, Observer, ProjectEnv, RelPath, Result,
    Source,
};
use crate::project::{Caller, Project, Snapshot};
use crate::promotion::plan::{self, Repinned};
use crate::stacks::terraform::{self, Call, CallVersion, Folder, calls_in};
use crate::stacks::{Code, Instance};
use crate::sys::disk::Disk;
use crate::sys::fs::AtPath;
use crate::vendoring::{self, Locking, build};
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

/// The consumers' plans, and why those say nothing of the release, if they do not. Callers cannot adapt to a breaking
/// release before it exists, so for a declared break a caller that no longer fits is only a warning.
pub fn assess(
    project: &Project<'_>,
    request: &Request,
    code: &MemoryFiles,
    is_declared_break: bool,
) -> (Result<Vec<Consumer>>, Option<&'static str>) {
    match plan(project, request, code) {
        Err(error)
            if is_declared_break
                && error
                    .diagnostics
                    .iter()
                    .all(|problem| problem.cause == Cause::CallerMustAdapt) =>
        {
            project
                .observer
                .notice_all(error.map(|problem| problem.with_severity(Severity::Warning)));
            (
                Ok(Vec::new()),
                Some("a caller cannot be planned until it adapts to this breaking release"),
            )
        }
        planned => {
            let unproven = why_unproven(planned.as_deref().unwrap_or_default());
            (planned, unproven)
        }
    }
}

fn plan(project: &Project<'_>, request: &Request, code: &MemoryFiles) -> Result<Vec<Consumer>> {
    if request.consumers.is_empty() {
        return Ok(Vec::new());
    }
    let candidate = Candidate {
        project,
        dir: &request.dir,
        addresses: addresses(project, request)?,
        code,
    };
    let mut consumers = Vec::new();
    for given in &request.consumers {
        let found = candidate.plan_below(given)?;
        if found.is_empty() {
            // The last address is this clone's own path, which says nothing to its user.
            let addresses = candidate.addresses.iter().rev().skip(1).rev();
            let hint = "name a root or a checkout that calls it; if callers use another address, \
                        give that with `--source`";
            return Diagnostic::error(format!("nothing in {} calls this module", given.display()))
                .details(addresses.map(|own| format!("looked for {}", own.trim_end_matches('/'))))
                .hint(hint)
                .fail();
        }
        consumers.extend(found);
    }
    Ok(consumers)
}

/// The normalised addresses of the module: those that were named, its remote's, and its clone's.
///
/// A repository called `OWNER/terraform-SYSTEM-NAME` is `OWNER/NAME/SYSTEM` in a registry, whatever
/// the registry's host is.
fn addresses(project: &Project<'_>, request: &Request) -> Result<Vec<String>> {
    let repo = project.require_repo("a release")?;
    let subdir = project.env.prefix().join(request.dir.as_str());
    let url = repo.remote_if_any()?.map(|remote| identity(&remote.url));
    let mut addresses: Vec<String> = request
        .sources
        .iter()
        .map(|source| identity(source))
        .collect();
    if let Some((start, name)) = url.as_deref().and_then(|url| url.rsplit_once('/'))
        && let Some((system, name)) = name
            .strip_prefix("terraform-")
            .and_then(|rest| rest.split_once('-'))
    {
        addresses.push(format!(
            "{}/{name}/{system}//{}",
            start.rsplit('/').next().unwrap_or(start),
            subdir.as_str()
        ));
    }
    let clone = identity(
        &project
            .env
            .absolute(&project.env.git_top.clone().unwrap_or_default()),
    );
    addresses.extend(
        url.into_iter()
            .chain([clone])
            .map(|repository| format!("{repository}//{}", subdir.as_str())),
    );
    Ok(addresses
        .iter()
        .map(|address| normalised(address))
        .collect())
}

/// The reason why the consumers' plans prove nothing about the release. None if they do prove
/// something.
fn why_unproven(consumers: &[Consumer]) -> Option<&'static str> {
    if consumers.is_empty() {
        return Some("no consumer was named with `--consumer`");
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
    addresses: Vec<String>,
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
        let snapshot = theirs.snapshot()?;
        let mut consumers = plan_components(self, &snapshot, &RelPath::between(&env.root, &dir))?;
        let mut roots = BTreeSet::new();
        for Caller {
            module,
            stack_path,
            location,
            instance,
            ..
        } in snapshot.callers()?
        {
            let root = env.prefix().join(stack_path.as_str());
            let is_local = instance
                .and_then(Instance::dir)
                .is_some_and(|dir| self.is_in(&env, dir));
            // A component has no backend or variables without its stack.
            let is_component = instance.is_some_and(Instance::is_applied_alone)
                || theirs
                    .atmos
                    .component_dirs()
                    .iter()
                    .any(|dir| stack_path.is_within(dir));
            if !(self.is_at(&module) || is_local) || !root.is_within(&start) || is_component {
                continue;
            }
            if disk.is_dir(&root) {
                roots.extend((root == start || terraform::may_be_root(&root)).then_some(root));
            } else if let Some(instance) = instance {
                return Diagnostic::error(format!(
                    "{} calls the module, and cannot be planned with unreleased code",
                    instance.id
                ))
                .at(location)
                .hint(
                    "name the roots and units that have a folder of their own, and plan this one \
                     once the release is tagged",
                )
                .fail();
            }
        }
        if consumers.is_empty() {
            roots.insert(start.clone());
        }

        let observer = self.project.observer;
        let terraform = plan::terraform(self.project, plan::DEFAULT_TIMEOUT);
        for root in roots {
            let env = ProjectEnv::at(&top);
            let folder = Folder::read(&disk, &env, &root, self.project.settings.program())?;
            let changes = self.redirect(&disk, &env, &root, &folder.calls)?;
            if changes.is_empty() {
                continue;
            }
            let scratch = Scratch::of(&changes.over(&disk))?;
            scratch.make_repository();
            for (file, content) in self.files()? {
                scratch.write(&file, &content.bytes)?;
            }
            let setup = terraform::plan_setup(&disk, &folder)?;
            let shown = root.seen_from(&start).under(given).display().to_string();
            let shown = shown.trim_end_matches('/').to_owned();
            let plan = observer
                .during(&format!("Planning {shown}"), || {
                    terraform.plan(&scratch, &setup)
                })?
                .unwrap_or_default();
            consumers.push(Consumer::new(shown, plan, observer));
        }
        Ok(consumers)
    }

    /// Whether an address without its pin is this module's. A name alone proves nothing, since many
    /// modules are called `vpc`.
    fn is_at(&self, address: &str) -> bool {
        let address = normalised(address);
        let in_registry = address
            .strip_prefix("registry:")
            .map(|rest| [rest, rest.split_once('/').map_or(rest, |(_, path)| path)]);
        self.addresses.iter().any(|own| {
            *own == address
                || in_registry
                    .iter()
                    .flatten()
                    .any(|name| own.eq_ignore_ascii_case(name))
        })
    }

    /// Whether a folder of a consumer's project is the module's own folder.
    fn is_in(&self, env: &ProjectEnv, dir: &RelPath) -> bool {
        env.absolute(dir) == self.project.env.absolute(self.dir)
    }

    fn place(&self) -> RelPath {
        RelPath::new(CANDIDATE_DIR).join(self.dir.as_str())
    }

    /// The changes that point a root's calls of the module at the copy, which has no `version`.
    fn redirect(
        &self,
        files: &dyn Files,
        env: &ProjectEnv,
        root: &RelPath,
        calls: &[Call],
    ) -> Result<ChangeSet> {
        let source = format!(
            "\"{}{}\"",
            if root.is_root() { "./" } else { "" },
            self.place().seen_from(root)
        );
        let mut edits = Vec::new();
        let is_of_module = |call: &&Call| match &call.selector {
            CallVersion::Local(dir) => self.is_in(env, dir),
            _ => self.is_at(&call.address),
        };
        for call in calls.iter().filter(is_of_module) {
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

/// Plans the Atmos instances that use the module, and whose stack or folder is in or below `start`.
fn plan_components(
    candidate: &Candidate<'_>,
    snapshot: &Snapshot<'_>,
    start: &RelPath,
) -> Result<Vec<Consumer>> {
    let project = snapshot.project;
    let mut by_folder: BTreeMap<(&RelPath, &ComponentId), Vec<&Instance>> = BTreeMap::new();
    for instance in snapshot
        .stacks
        .instances
        .iter()
        .filter(|instance| instance.is_applied_alone() && instance.enabled)
    {
        if !instance.stack_path().is_within(start)
            && !instance.dir().is_some_and(|dir| dir.is_within(start))
        {
            continue;
        }
        if matches!(&instance.code, Code::Remote { address, .. } if candidate.is_at(address)) {
            return Diagnostic::error(format!(
                "{} fetches the module when it runs, so it cannot be planned with unreleased code",
                instance.id
            ))
            .or_at(instance.location())
            .hint("name a stack that vendors it, or plan this one once the release is tagged")
            .fail();
        }
        if let Some(key) = instance.dir().zip(instance.component.as_ref()) {
            by_folder.entry(key).or_default().push(instance);
        }
    }
    let mut changes = ChangeSet::default();
    let mut instances = Vec::new();
    for ((dir, component), own) in by_folder {
        if let Some(edits) = with_candidate(candidate, snapshot, dir, component)? {
            snapshot.require_every_instance(component)?;
            changes.extend(edits);
            instances.extend(own);
        }
    }
    for (file, content) in candidate.files()? {
        changes.create(file, content);
    }
    let terraform = plan::terraform(project, plan::DEFAULT_TIMEOUT);
    let plans = plan::all(
        project,
        &changes,
        &Repinned::all(instances, &snapshot.stacks),
        &snapshot.stacks,
        &terraform,
    )?;
    let consumers = plans
        .all_made()?
        .into_iter()
        .map(|planned| Consumer::new(planned.id.to_string(), planned.summary, project.observer));
    Ok(consumers.collect())
}

/// The edits that make a folder run the unreleased code. None if the folder does not use the
/// module.
fn with_candidate(
    candidate: &Candidate<'_>,
    snapshot: &Snapshot<'_>,
    dir: &RelPath,
    component: &ComponentId,
) -> Result<Option<ChangeSet>> {
    let files = snapshot.files;
    let target = match snapshot.lock.targets.get(dir) {
        Some(locked) => Some(locked.target(dir, &snapshot.declared_parts(locked))?),
        None if snapshot.is_declared(component) => {
            vendoring::declared_targets(snapshot, &[component])?
                .pop()
                .map(|target| Target {
                    path: dir.clone(),
                    ..target
                })
        }
        None => None,
    };
    // The version's copies are those of the code that is there now.
    let mut changes = snapshot.lock.unlink(files, dir)?;
    let published = changes.over(files);
    let edits = match target {
        Some(target) if candidate.is_at(&identity(&target.parts[0].source.to_string())) => {
            revendored(candidate, snapshot, &published, target)?
        }
        _ => {
            let calls = calls_in(&published, &Module::read(&published, dir)?)?;
            let edits = candidate.redirect(&published, snapshot.project.env, dir, &calls)?;
            if edits.is_empty() {
                return Ok(None);
            }
            edits
        }
    };
    changes.extend(edits);
    Ok(Some(changes))
}

/// Vendors the candidate in place of the target's first source, with the same filters and mixins.
fn revendored(
    candidate: &Candidate<'_>,
    snapshot: &Snapshot<'_>,
    files: &dyn Files,
    old: Target,
) -> Result<ChangeSet> {
    let mut new = old.clone();
    new.parts[0].source = Source::local(&candidate.project.env.absolute(candidate.dir));
    let mut changes = ChangeSet::default();
    let built = build::all(snapshot, Locking::PreferCache, &[&old, &new], &[])?;
    for (file, _) in built[0].contents().placed(&old.path) {
        changes.put(files, &file, None)?;
    }
    for (file, content) in built[1].contents().placed(&old.path) {
        changes.put(files, &file, Some(content))?;
    }
    Ok(changes)
}
