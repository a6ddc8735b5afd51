//! Who calls a module. `consumers` and `release check` both ask here, and the answer starts from
//! the instances that `status` shows.

use std::collections::{BTreeMap, HashSet};

use rayon::prelude::*;

use super::Snapshot;
use crate::fetch::tag_in;
use crate::interface::is_terraform_file;
use crate::manifest::package::Package;
use crate::model::address::identity;
use crate::model::constraint::Range;
use crate::model::source::Origin;
use crate::model::{Location, RelPath, Result, Version, family};
use crate::stacks::terraform::{self, Call, CallVersion, Folder, is_branch};
use crate::stacks::{Code, Instance, ObstacleKind};

/// One use of a module. A use is an instance, a call inside a local module, or a vendored package
/// that no stack runs.
pub struct Caller<'s> {
    /// The module's address without its pin, or a local module's folder without its version.
    pub module: String,
    pub name: String,
    pub location: Location,
    /// The stack file or root folder that contains the call.
    pub stack_path: RelPath,
    pub pin: CallerPin,
    pub instance: Option<&'s Instance>,
}

pub enum CallerPin {
    Call(CallVersion),
    /// A version range in a vendor manifest. Its syntax differs from that of Terraform's
    /// constraints.
    ManifestRange(Range),
}

impl Snapshot<'_> {
    /// Lists every caller of every module. A folder that cannot be read is reported.
    pub fn callers(&self) -> Result<Vec<Caller<'_>>> {
        let project = self.project;
        project.observer.notice_all(self.stacks.unreadable());
        let dirs = terraform::folders(self.files, &[])?;
        let folders: Vec<_> = dirs
            .par_iter()
            .map(|dir| Folder::read(self.files, project.env, dir, project.settings.program()))
            .collect();
        let mut calls: BTreeMap<&RelPath, Vec<Call>> = BTreeMap::new();
        for (dir, folder) in dirs.iter().zip(folders) {
            match folder {
                Ok(folder) => _ = calls.insert(dir, folder.calls),
                Err(_) if self.stacks.is_in_doubt(dir) => {}
                Err(error) => project.observer.notice_all(error),
            }
        }
        let mut callers = Vec::new();
        let mut covered = HashSet::new();
        for instance in self
            .stacks
            .instances
            .iter()
            .filter(|instance| !instance.is_provider())
        {
            let own = calls
                .get(instance.stack_path())
                .map_or(&[][..], Vec::as_slice);
            let call = own
                .iter()
                .find(|call| *call.name == *instance.id.name || !is_terraform_file(&call.file));
            covered.extend(call.map(|call| (instance.stack_path(), &call.name)));
            callers.extend(self.instance_as_caller(instance, call));
        }
        for (&dir, calls) in &calls {
            // The source of a template that a Terragrunt stack uses is that stack's pin.
            let is_template = |call: &Call| {
                !is_terraform_file(&call.file)
                    && !self.stacks.roots.contains(dir)
                    && (self.stacks.reads.contains(dir) || self.stacks.reads.contains(&call.file))
            };
            for call in calls
                .iter()
                .filter(|call| !covered.contains(&(dir, &call.name)) && !is_template(call))
            {
                callers.push(Caller {
                    module: module_of(call),
                    name: call.name.clone(),
                    location: call.site.location(),
                    stack_path: dir.clone(),
                    pin: CallerPin::Call(call.selector.clone()),
                    instance: None,
                });
            }
        }
        for declared in self
            .packages()
            .filter(|declared| self.stacks.of(declared.component).next().is_none())
        {
            if let (Some((module, pin)), Some(location)) = (
                self.published(declared.package),
                declared.package.location(),
            ) {
                callers.push(Caller {
                    module,
                    name: declared.component.to_string(),
                    stack_path: location.file.clone(),
                    location,
                    pin,
                    instance: None,
                });
            }
        }
        Ok(callers)
    }

    /// Describes an instance as a caller. `call` is the `module` block that declares the instance,
    /// if there is one.
    fn instance_as_caller<'s>(
        &'s self,
        instance: &'s Instance,
        call: Option<&Call>,
    ) -> Option<Caller<'s>> {
        let vendored = instance
            .component
            .iter()
            .flat_map(|component| self.packages_of(component))
            .find_map(|declared| self.published(declared.package));
        let pinned = instance
            .version
            .as_ref()
            .map(|version| CallerPin::Call(pinned_by(Some(version.as_str()))));
        let as_written = call.map(|call| CallerPin::Call(call.selector.clone()));
        let (module, pin) = match (&instance.code, vendored) {
            (Code::Remote { address, .. }, _) => (
                address.clone(),
                pinned
                    .or(as_written)
                    .unwrap_or_else(|| CallerPin::Call(unpinned(instance))),
            ),
            (_, Some((module, declared))) => (
                module,
                instance.version.clone().map_or(declared, |version| {
                    CallerPin::Call(CallVersion::Exact(version))
                }),
            ),
            (_, None) => (module_of(call?), as_written?),
        };
        Some(Caller {
            module,
            name: call.map_or_else(|| instance.id.to_string(), |call| call.name.clone()),
            location: instance.location()?,
            stack_path: instance.stack_path().clone(),
            pin,
            instance: Some(instance),
        })
    }

    /// Returns the address of the module that a package vendors, and the version that the manifest
    /// asks for.
    fn published(&self, package: &Package) -> Option<(String, CallerPin)> {
        let source = self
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
        let pin = match package.range() {
            Some(range) => CallerPin::ManifestRange(range),
            None if matches!(source.origin, Origin::Http(_)) => {
                CallerPin::Call(CallVersion::Address)
            }
            None => CallerPin::Call(pinned_by(tag_in(&source))),
        };
        Some((module, pin))
    }
}

fn module_of(call: &Call) -> String {
    match &call.selector {
        CallVersion::Local(dir) => family::by_name(dir)
            .map_or_else(|| dir.clone(), |(family, _)| family.stem())
            .to_string(),
        _ => call.address.clone(),
    }
}

fn pinned_by(pin: Option<&str>) -> CallVersion {
    match pin {
        None | Some("") => CallVersion::Missing(""),
        Some(branch) if is_branch(branch) => CallVersion::Branch(branch.to_owned()),
        Some(version) => CallVersion::Exact(Version::new(version)),
    }
}

fn unpinned(instance: &Instance) -> CallVersion {
    match instance
        .obstacle()
        .filter(|obstacle| obstacle.kind != ObstacleKind::NoVersion)
    {
        Some(obstacle) => CallVersion::Computed {
            written: obstacle.written.clone().unwrap_or("computed".to_owned()),
            value: None,
        },
        None => pinned_by(None),
    }
}
