//! The modules that projects vendor, or that their Atmos stacks fetch.

use std::collections::BTreeMap;

use super::{Adopts, Caller, SearchDir, Use, classify};
use crate::fetch::{Network, tag_in};
use crate::manifest::package::Package;
use crate::model::address::identity;
use crate::model::source::Origin;
use crate::model::{Environment, Files, Location, Observer, RelPath, Result, Version};
use crate::project::{Project, Snapshot};
use crate::stacks::Code;
use crate::stacks::terraform::{Selector, is_branch};
use crate::sys::disk::Disk;
use crate::sys::fs::AtPath;
use crate::workspace::{self, Intent};

const MARKERS: [&str; 4] = ["atmos.yaml", "atmos.yml", "vendor.yaml", "vendor.yml"];

/// A folder may hold several projects. One that cannot be read is reported.
pub(super) fn below(
    dir: &SearchDir,
    release: Option<&Version>,
    variables: &Environment,
    observer: &dyn Observer,
) -> Result<Vec<Use>> {
    let top = dir.path.canonicalize().at("search", &dir.path)?;
    let mut projects = BTreeMap::new();
    for file in Disk::new(&top).walk(&RelPath::root(), &|below| {
        !below.name().starts_with('.') && below.name() != "node_modules"
    })? {
        if MARKERS.contains(&file.name()) {
            let env = workspace::locate(&file.parent().under(&top), variables.clone())?;
            projects.insert(RelPath::between(&top, &env.root), env);
        }
    }
    let mut uses = Vec::new();
    for (root, env) in projects {
        let caller = |name: String, place: Location| Caller {
            name,
            file: root
                .join(place.file.as_str())
                .under(&dir.shown)
                .display()
                .to_string(),
            line: place.line.unwrap_or(1),
        };
        let read = || {
            let project = Project::open(&env, observer, Intent::Read, Network::Online)?;
            let snapshot = project.snapshot()?;
            observer.notice_all(snapshot.stacks.unreadable());
            Ok::<_, crate::model::Error>(in_project(&snapshot, release, &caller))
        };
        match read() {
            Ok(found) => uses.extend(found),
            Err(error) => {
                observer.notice_all(error.map(|problem| {
                    problem.detail(format!("in {}", root.under(&dir.shown).display()))
                }));
            }
        }
    }
    Ok(uses)
}

fn in_project(
    snapshot: &Snapshot<'_>,
    release: Option<&Version>,
    caller: &dyn Fn(String, Location) -> Caller,
) -> Vec<Use> {
    let mut uses = Vec::new();
    let mut add =
        |module: String, (adopts, pin): (Adopts, String), name: String, place: Option<Location>| {
            uses.extend(place.map(|place| Use {
                module,
                caller: caller(name, place),
                pin,
                adopts,
            }));
        };
    // The calls of roots are found as calls.
    for instance in snapshot
        .stacks
        .instances
        .iter()
        .filter(|instance| instance.is_applied_alone())
    {
        let vendored = instance
            .component
            .iter()
            .flat_map(|component| snapshot.packages_of(component))
            .find_map(|declared| published(snapshot, declared.package, release));
        let (module, verdict) = match (&instance.code, vendored, &instance.version) {
            (Code::Remote { address, .. }, _, version) => (
                address.clone(),
                classify(&selector(version.as_ref().map(Version::as_str)), release),
            ),
            (_, Some((module, _)), Some(version)) => {
                (module, (Adopts::Nobody, version.to_string()))
            }
            (_, Some(as_declared), None) => as_declared,
            (_, None, _) => continue,
        };
        add(
            module,
            verdict,
            instance.id.to_string(),
            instance.location(),
        );
    }
    for declared in snapshot
        .packages()
        .filter(|declared| snapshot.stacks.of(declared.component).next().is_none())
    {
        if let Some((module, verdict)) = published(snapshot, declared.package, release) {
            add(
                module,
                verdict,
                declared.component.to_string(),
                declared.package.location(),
            );
        }
    }
    uses
}

/// The module that a package vendors, with who gets a release of it and by which pin.
fn published(
    snapshot: &Snapshot<'_>,
    package: &Package,
    release: Option<&Version>,
) -> Option<(String, (Adopts, String))> {
    let source = snapshot
        .renderer
        .source(package, package.sample_version())
        .ok()?;
    if package.is_mixin() || source.is_local() {
        return None;
    }
    let module = match source.origin {
        Origin::Registry(_) => format!("registry:{}", identity(&source.to_string())),
        _ => identity(&source.to_string()),
    };
    let verdict = match package.range() {
        Some(range) => {
            let admits = release
                .and_then(Version::number)
                .is_some_and(|number| range.admits(&number));
            (
                if admits {
                    Adopts::OnUpgrade
                } else {
                    Adopts::Nobody
                },
                range.as_str().to_owned(),
            )
        }
        None if matches!(source.origin, Origin::Http(_)) => classify(&Selector::Address, release),
        None => classify(&selector(tag_in(&source)), release),
    };
    Some((module, verdict))
}

fn selector(pin: Option<&str>) -> Selector {
    match pin {
        None | Some("") => Selector::Missing(""),
        Some(branch) if is_branch(branch) => Selector::Branch(branch.to_owned()),
        Some(version) => Selector::Exact(Version::new(version)),
    }
}
