//! `update`: moves the manifests' versions to the newest that their constraints allow, and pulls.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::manifest::lock::Conflicts;
use crate::manifest::package::Role;
use crate::model::settings::NestedModules;
use crate::model::{
    Cause, ChangeSet, ComponentId, Diagnostic, Error, Location, Result, Site, Spec, Suggestion,
    Version, VersionArg,
};
use crate::policy::releases;
use crate::project::{ComponentFilter, DeclaredPackage, Project, Snapshot};
use crate::promotion::verify::require_editable;
use crate::stacks::{self, Edits, Syntax};
use crate::vendoring::shared::{self, SharedFolderCallers};
use crate::vendoring::typed_version::{self, Purpose};
use crate::vendoring::upstream::{Upstream, Upstreams};
use crate::vendoring::{self, Locking, Options, PulledFolder, Selection};

/// One source that moves to another version.
#[derive(Serialize)]
pub struct Updated {
    pub component: ComponentId,
    pub from: Option<Version>,
    pub to: Version,
    /// The file and line of the version that is edited. None if no manifest is edited.
    pub manifest: Option<Location>,
    /// The index of the source's package in the manifests.
    #[serde(skip)]
    index: usize,
}

#[derive(Default, Serialize)]
pub struct Outcome {
    pub updates: Vec<Updated>,
    pub targets: Vec<PulledFolder>,
    #[serde(skip)]
    pub changes: ChangeSet,
}

pub fn run(project: &Project<'_>, specs: &[Spec], options: Options) -> Result<Outcome> {
    let snapshot = project.snapshot()?;
    let mut named: BTreeMap<ComponentId, Option<Version>> = BTreeMap::new();
    for spec in specs {
        let component = snapshot.find_component(&spec.name)?;
        let version = typed_version::in_spec(&snapshot, &component, spec, Purpose::Vendor)?;
        named.insert(component, version);
    }
    let upstreams = Error::collect(
        Upstreams::of_manifests(&snapshot, &ComponentFilter(named.keys().cloned().collect()))?
            .packages(),
    )?;
    for component in named.keys() {
        if upstreams
            .iter()
            .all(|upstream| upstream.declared.component != component)
        {
            return no_list_of_versions(&snapshot, component).fail();
        }
    }

    let shared = shared::callers(&snapshot)?;
    let mut steps = ManifestEdits::default();
    for upstream in upstreams.iter().filter(|upstream| {
        leads(&snapshot, upstream, &upstreams) || is_only_copied(&snapshot, upstream, &shared)
    }) {
        let version = named
            .get(upstream.declared.component)
            .and_then(Option::as_ref);
        if let Some(to) = choose(upstream, version)? {
            steps.add(&snapshot, upstream, to);
        }
    }
    if steps.updates.is_empty() {
        return Ok(Outcome::default());
    }

    let edited = steps.edits.apply(snapshot.files);
    let mut changes = edited.map_err(|error| error.map(blame_the_anchor))?;
    require_editable(&snapshot, &changes, options.force)?;
    let edited = changes.over(snapshot.files);
    let after = project.snapshot_of(&edited, Conflicts::Refuse)?;
    require_only_these_moved(&snapshot, &after, &steps.updates)?;
    let pulled = vendoring::pull(
        &after,
        &steps.selection,
        Options {
            locking: steps.locking,
            ..options
        },
    )
    .map_err(|error| {
        if error.has_cause(Cause::Unreachable) {
            return error;
        }
        let hint = first_pull_hint(&snapshot, &steps.updates);
        error.map(|problem| problem.hints(hint.clone()))
    })?;
    changes.extend(pulled.changes);
    project.commit(&changes)?;
    Ok(Outcome {
        updates: steps.updates,
        targets: pulled.targets,
        changes,
    })
}

/// An update cannot tell the old version's files from a person's edits in a folder that is not in
/// the lock yet.
fn first_pull_hint(snapshot: &Snapshot<'_>, updates: &[Updated]) -> Option<String> {
    let is_unlocked = |declared: &DeclaredPackage<'_>| {
        updates
            .iter()
            .any(|updated| updated.index == declared.index)
            && declared.package.sample_target().is_ok_and(|dir| {
                snapshot.files.is_dir(&dir) && !snapshot.lock.targets.contains_key(&dir)
            })
    };
    let component = snapshot.packages().find(is_unlocked)?.component;
    Some(format!(
        "{component} is not in the lock yet, so run `{}` first, and then update",
        Suggestion::Pull(component, VersionArg::Omitted)
    ))
}

fn no_list_of_versions(snapshot: &Snapshot<'_>, component: &ComponentId) -> Diagnostic {
    let by_hand = "only git, OCI and registry sources that use `{{.Version}}` have a list of \
                   versions; edit `version` by hand";
    Diagnostic::error(format!(
        "{component} has no source with a list of versions to update from"
    ))
    .hint(
        snapshot
            .remote_hint(component)
            .as_deref()
            .unwrap_or(by_hand),
    )
}

/// The edits to the manifests, and the pull that follows them.
#[derive(Default)]
struct ManifestEdits {
    updates: Vec<Updated>,
    edits: Edits,
    selection: Selection,
    locking: Locking,
}

impl ManifestEdits {
    fn add(&mut self, snapshot: &Snapshot<'_>, upstream: &Upstream<'_>, to: Version) {
        let DeclaredPackage {
            index,
            package,
            component,
        } = upstream.declared;
        let mut spec = Spec::new(component, None);
        let mut manifest = None;
        if package.range().is_some() {
            self.locking = Locking::Refresh;
        } else if matches!(package.role, Role::Component) && package.family().is_some() {
            // A version folder keeps its own component.yaml, so the new version gets a new one.
            spec.version = Some(to.to_string());
        } else if let Some(Site {
            file,
            line,
            span: Some(span),
        }) = package.version.as_ref().and_then(|version| version.site())
        {
            self.edits
                .replace(&file, span, to.to_string(), Syntax::YamlScalar);
            manifest = Some(Location::line(&file, line));
        } else {
            return;
        }
        if package.family().is_none()
            && snapshot
                .stacks
                .of(component)
                .any(|instance| instance.version.is_none() || instance.is_on_track())
        {
            let message =
                format!("{component} has no version folders, so every stage gets {to} at once");
            snapshot
                .project
                .observer
                .notice(Diagnostic::warning(message).hint(format!(
                    "`{}` gives it version folders, so that you can promote it stage by stage",
                    Suggestion::Adopt(component, VersionArg::Omitted)
                )));
        }
        self.selection.specs.push(spec);
        self.updates.push(Updated {
            component: component.clone(),
            from: upstream.current.clone(),
            to,
            manifest,
            index,
        });
    }
}

fn blame_the_anchor(problem: Diagnostic) -> Diagnostic {
    if problem.cause != Cause::EditsCollide {
        return problem;
    }
    Diagnostic::error(
        "several sources share a version through a YAML anchor, and would need different versions",
    )
    .or_at(problem.location)
    .hint("give each source its own `version`")
}

fn require_only_these_moved(
    before: &Snapshot<'_>,
    after: &Snapshot<'_>,
    updates: &[Updated],
) -> Result<()> {
    for (
        DeclaredPackage {
            index,
            package,
            component,
        },
        new,
    ) in before.packages().zip(&after.manifests.packages)
    {
        let as_planned = match updates.iter().find(|updated| updated.index == index) {
            Some(updated) => updated.to.as_str() == new.written_version(),
            None => updates
                .iter()
                .any(|updated| updated.component == *component),
        };
        if package.written_version() != new.written_version() && !as_planned {
            return Diagnostic::error(format!(
                "{component} shares this version through an anchor, and would move too"
            ))
            .or_at(
                package
                    .version
                    .as_ref()
                    .and_then(|version| version.location()),
            )
            .hint("give each source its own `version`")
            .fail();
        }
    }
    Ok(())
}

/// Whether this source is the one that `update` moves for its component. If a component is listed
/// at several versions, only the newest moves, because the others are there on purpose.
fn leads(snapshot: &Snapshot<'_>, upstream: &Upstream<'_>, all: &[Upstream<'_>]) -> bool {
    let DeclaredPackage {
        package, component, ..
    } = upstream.declared;
    let alike = all.iter().filter(|other| {
        other.declared.component == component && other.releases == upstream.releases
    });
    let is_passed_over = upstream
        .behind()
        .is_some_and(|own| alike.filter_map(Upstream::behind).any(|other| other < own));
    // An unversioned folder beside version folders is one that other code refers into, in every
    // stage at once.
    let is_kept = package.family().is_none()
        && snapshot
            .packages_of(component)
            .any(|other| other.package.family().is_some());
    !is_passed_over && !is_kept
}

/// Whether a source fills an unversioned folder that nothing runs or calls, and that new versions
/// take their copies from.
fn is_only_copied(
    snapshot: &Snapshot<'_>,
    upstream: &Upstream<'_>,
    shared: &SharedFolderCallers,
) -> bool {
    let package = upstream.declared.package;
    snapshot.project.settings.nested_modules != NestedModules::Remote
        && package.family().is_none()
        && package.sample_target().is_ok_and(|dir| {
            // Its local edits must live on in a patch.
            let has_own_edits = snapshot.lock.targets.get(&dir).is_some_and(|locked| {
                !locked.edited.is_empty()
                    && snapshot
                        .lock
                        .provenance(&locked.component)
                        .patches
                        .is_empty()
            });
            !has_own_edits
                && !shared.contains_key(&dir)
                && stacks::included_files(snapshot.inputs(), &snapshot.stacks)
                    .iter()
                    .all(|file| !file.is_within(&dir))
                && snapshot
                    .stacks
                    .pinned_folders()
                    .iter()
                    .all(|pinned| !pinned.is_within(&dir))
        })
}

/// The version that a source moves to, if it moves.
fn choose(upstream: &Upstream<'_>, named: Option<&Version>) -> Result<Option<Version>> {
    let DeclaredPackage {
        package, component, ..
    } = upstream.declared;
    let Some(named) = named else {
        // A branch or a commit is a choice that a number should not replace unasked.
        let is_newer = |allowed: &Version| match &upstream.current {
            Some(current) => {
                releases::count_newer(std::slice::from_ref(allowed), current) == Some(1)
            }
            None => package.range().is_some(),
        };
        return Ok(upstream.allowed.clone().filter(is_newer));
    };
    let constraints = &package.constraints;
    let is_free = constraints.range.is_none()
        && constraints.excluded.is_empty()
        && !constraints.no_prereleases;
    if package.range().is_some() || !(is_free || constraints.admits(named)) {
        let hint = format!(
            "change the manifest's range or constraints, or add it beside the others with `vend \
             pull {component}@{named}`"
        );
        return Diagnostic::error(format!(
            "the manifest does not let {component} be set to {named}"
        ))
        .or_at(package.location())
        .hint(hint)
        .fail();
    }
    Ok((upstream.current.as_ref() != Some(named)).then(|| named.clone()))
}
