//! One use of a component in one stack, the same whichever tool runs it.

use std::sync::Arc;

use super::edits::PinEditor;
use super::{NewPin, Tool};
use crate::model::address::{version_in, with_version};
use crate::model::backend::State;
use crate::model::family::Family;
use crate::model::secret::{Secret, without_secrets};
use crate::model::source::Origin;
use crate::model::{
    ComponentId, Diagnostic, Files, InstanceId, Location, PipelineName, RelPath, Result, Site,
    Source, Stage, Version,
};
use crate::syntax::hcl::Block;

/// One use of a component in one stack: an Atmos component instance, a `module` block in a root, a
/// Terragrunt unit, or a declared pin.
///
/// An instance says which code runs ([`Code`]), where that choice is written ([`Pin`]), and where
/// the state is. The lockstep rules see only instances, so they work the same for every tool. For
/// example, `module "vpc"` in `envs/prod` with `source = "../../modules/vpc/1.2.0"` is the instance
/// `vpc` of the stack `envs/prod`, on version `1.2.0`.
#[derive(Clone)]
pub struct Instance {
    pub id: InstanceId,
    pub stage: Option<Stage>,
    pub pipeline: Option<PipelineName>,
    pub code: Code,
    /// The component and version that `code` stands for.
    pub component: Option<ComponentId>,
    pub version: Option<Version>,
    /// Whether the pin says `1.2.0`, as a registry does, while `version` is the git tag `v1.2.0`
    /// that other stages pin.
    pub(super) omits_v: bool,
    /// The instance's pins, one for each stack file that defines it. There is nearly always exactly
    /// one.
    pub pins: Vec<Pin>,
    /// The stack file or folder that defines the instance.
    pub(super) stack_path: RelPath,
    /// The instance's earlier names, according to its root's `moved` blocks.
    pub former_names: Vec<String>,
    /// Whether the instance runs. This is false if the stack turns it off.
    pub enabled: bool,
    /// Whether the tool copies the folder elsewhere before running it, as Terragrunt does. Relative
    /// paths then cannot reach outside the folder.
    pub runs_from_copy: bool,
    pub workspace: Option<String>,
    /// The state address that the stack configures. `backend` says whether the code in the folder
    /// can override it.
    pub state: Option<State>,
    pub backend: Backend,

    /// Why the pin cannot move, if the pin also serves other instances and cannot be overridden.
    pub(super) sharing: Option<Arc<Obstacle>>,
    pub(super) tool: &'static dyn Tool,
}

/// What decides where an instance's state is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Backend {
    /// The stack alone decides.
    OfStack,
    /// The stack decides, through a backend file that the tool writes into the folder. An override
    /// file in the folder takes precedence.
    Written,
    /// The code in the folder decides, because the tool writes no backend. If the code has no
    /// backend either, the state is `local`.
    OfFolder { local: State },
}

/// Where an instance's code comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Code {
    /// A folder of the project. Pins name it relative to `base`.
    Folder {
        base: RelPath,
        dir: RelPath,
        family: Option<Arc<Family>>,
    },
    /// A release track: a folder such as `vpc/stable`, whose version is set in the vendor manifest.
    Track { base: RelPath, dir: RelPath },
    /// A remote module that is downloaded at run time, at the version that the pin names.
    Remote {
        address: String,
        folder: Option<String>,
    },
    /// Chosen by an expression that cannot be evaluated here.
    Unknown { expression: String },
}

impl Instance {
    /// Creates an enabled instance with no stage, component, version or state yet.
    pub(super) fn new(
        tool: &'static dyn Tool,
        id: InstanceId,
        stack_path: &RelPath,
        code: Code,
        pins: Vec<Pin>,
    ) -> Self {
        Self {
            id,
            stage: None,
            pipeline: None,
            code,
            component: None,
            version: None,
            omits_v: false,
            pins,
            stack_path: stack_path.clone(),
            former_names: Vec::new(),
            enabled: true,
            runs_from_copy: false,
            workspace: None,
            state: None,
            backend: Backend::OfStack,

            sharing: None,
            tool,
        }
    }

    pub fn is_on_track(&self) -> bool {
        matches!(self.code, Code::Track { .. })
    }

    /// Spells a version the way this instance's pin would hold it, such as without the `v` for a
    /// registry.
    pub fn spell(&self, version: &Version) -> Version {
        match &self.version {
            _ if self.omits_v => version.with_v(false),
            Some(old) => version.in_place_of(old),
            None => version.clone(),
        }
    }

    /// Converts a release name of this instance's source to the component's version name. This is
    /// the reverse of [`Self::spell`].
    pub fn version_of_release(&self, release: &Version) -> Version {
        if self.omits_v {
            release.with_v(true)
        } else {
            release.clone()
        }
    }

    /// Returns the source of the remote module at a given version, or `None` if the source cannot
    /// be evaluated.
    pub fn source_at(&self, version: &Version) -> Option<Source> {
        self.remote_module()?.source_at(&self.spell(version))
    }

    /// Returns the place where the pin is written, if the instance has an explicit pin.
    pub fn site(&self) -> Option<&Site> {
        self.pins.first()?.site.as_ref()
    }

    /// Returns the file that a move would edit. This is the stack's own file if an override can go
    /// there, and otherwise the file that holds the pin.
    pub fn file_to_edit(&self) -> Option<&RelPath> {
        let pin = self.pins.first()?;
        match &pin.site {
            Some(site) if !pin.form.can_override(pin) => Some(&site.file),
            _ => Some(&pin.stack_path),
        }
    }

    /// Whether the pin is literal text that can be replaced or overridden, rather than an
    /// expression or an address without a version.
    pub fn is_literal(&self) -> bool {
        self.pins.iter().all(|pin| match &pin.site {
            Some(site) => {
                site.span.is_some()
                    || self.is_provider()
                    || (site.file != pin.stack_path && pin.form.can_override(pin))
            }
            None => true,
        })
    }

    pub fn is_of(&self, component: &ComponentId) -> bool {
        self.component.as_ref() == Some(component)
    }

    pub fn stack_path(&self) -> &RelPath {
        &self.stack_path
    }

    /// Whether vend can follow the instance's version. That is not so if the pin is a range or an
    /// expression.
    pub fn is_tracked(&self) -> bool {
        let is_computed = |obstacle: &Obstacle| {
            matches!(obstacle.kind, ObstacleKind::Computed | ObstacleKind::Range)
        };
        self.version.is_some()
            || (!matches!(self.code, Code::Unknown { .. })
                && !self.obstacle().is_some_and(is_computed))
    }

    /// Whether the instance may run from a folder in the project that vend cannot identify.
    pub fn has_unknown_folder(&self) -> bool {
        matches!(self.code, Code::Unknown { .. })
            || self
                .remote_module()
                .is_some_and(|module| module.may_be_local)
    }

    /// Returns the state address, if it is known and is not a local file.
    pub fn remote_state(&self) -> Option<&str> {
        self.state.as_ref()?.remote()
    }

    /// Returns the instance's address in the Terraform state, such as `module.vpc`, if it is a
    /// module call in a root.
    pub fn module_address(&self) -> Option<String> {
        self.tool.module_address(self)
    }

    pub fn is_in(&self, stage: &Stage) -> bool {
        self.stage.as_ref() == Some(stage)
    }

    pub(super) fn is_run_by(&self, tool: &dyn Tool) -> bool {
        self.tool.name() == tool.name()
    }

    /// Whether the instance has its own apply and its own state, rather than sharing those of its
    /// stack.
    pub fn is_applied_alone(&self) -> bool {
        self.tool.applies_instances_alone()
    }

    /// Whether Terraform runs the instance, so that it can be planned.
    pub fn can_be_planned(&self) -> bool {
        self.tool.can_plan(self)
    }

    /// Reports a local state that would be lost if this instance became `new`, because the tool
    /// keeps the state in a download folder.
    pub fn stranded_state(&self, files: &dyn Files, new: &Self) -> Option<Diagnostic> {
        self.tool.stranded_state(files, self, new)
    }

    /// Where the pin is written, or else the file that would hold it.
    pub fn location(&self) -> Option<Location> {
        let pin = self.pins.first()?;
        Some(match &pin.site {
            Some(site) => site.location(),
            None => Location::from(&pin.stack_path),
        })
    }

    /// The folder that holds the instance's code, from the project's root.
    pub fn dir(&self) -> Option<&RelPath> {
        match &self.code {
            Code::Folder { dir, .. } | Code::Track { dir, .. } => Some(dir),
            Code::Remote { .. } | Code::Unknown { .. } => None,
        }
    }

    pub fn family(&self) -> Option<&Family> {
        match &self.code {
            Code::Folder { family, .. } => family.as_deref(),
            Code::Track { .. } | Code::Remote { .. } | Code::Unknown { .. } => None,
        }
    }

    /// Returns the instance's folder without the version, such as `modules/vpc` for
    /// `modules/vpc/1.2.0`.
    pub fn stem(&self) -> Option<RelPath> {
        if let Code::Track { dir, .. } = &self.code {
            return Some(dir.parent());
        }
        self.family()
            .map(Family::stem)
            .or_else(|| self.dir().cloned())
    }

    /// Returns the folder in the form that the tool's users write, such as `vpc/1.2.0` for Atmos.
    pub fn folder_name(&self) -> Option<String> {
        match &self.code {
            Code::Folder { base, dir, .. } | Code::Track { base, dir } => {
                Some(self.tool.folder_name(base, dir).to_string())
            }
            Code::Remote { folder, .. } => folder.clone(),
            Code::Unknown { .. } => None,
        }
    }

    /// Returns the folder that the code is downloaded into, if that folder is kept between runs.
    pub fn download(&self) -> Option<&RelPath> {
        self.remote_module()?.download.as_ref()
    }

    /// Returns the reason why the pin cannot be moved, if there is one.
    pub fn obstacle(&self) -> Option<&Obstacle> {
        self.pins
            .first()?
            .form
            .obstacle()
            .or(self.sharing.as_deref())
    }

    /// Returns the remote module that the instance downloads, if vend can resolve that module to a
    /// commit or digest.
    pub fn remote_module(&self) -> Option<&RemoteModule> {
        self.pins.first()?.form.remote_module()
    }
}

/// The setting that selects an instance's version in one stack file.
#[derive(Clone)]
pub struct Pin {
    /// The stack's own file, where an override would go.
    pub stack_path: RelPath,
    /// The text that sets the pin today, if any does.
    pub site: Option<Site>,
    pub(in crate::stacks) form: Arc<dyn PinForm>,
}

impl Pin {
    /// Builds an override for this pin, to be written at `keys` below an Atmos instance.
    pub(super) fn replaced(
        &self,
        instance: &Instance,
        keys: &[impl AsRef<str>],
        value: String,
    ) -> NewPin {
        let own = ["components", instance.id.kind.as_str(), &instance.id.name];
        let keys = own
            .into_iter()
            .chain(keys.iter().map(AsRef::as_ref))
            .map(str::to_owned)
            .collect();
        NewPin {
            stack_path: self.stack_path.clone(),
            stage: instance.stage.clone(),
            keys,
            value,
        }
    }
}

/// One way of writing a pin, which knows its own syntax.
pub trait PinForm: Send + Sync {
    /// Adds the edits that make `pin` say what `repin` asks for.
    fn edit(&self, pin: &Pin, repin: &Repin<'_>, editor: &mut PinEditor<'_>) -> Result<()>;

    /// Whether the pin can be moved by writing an override, without editing the text that sets it
    /// today.
    fn can_override(&self, _pin: &Pin) -> bool {
        false
    }

    /// Whether an override also moves the other instances in the stack that share the same pin.
    fn overrides_for_whole_stack(&self) -> bool {
        false
    }

    fn obstacle(&self) -> Option<&Obstacle> {
        None
    }

    fn remote_module(&self) -> Option<&RemoteModule> {
        None
    }
}

/// A request to change one instance's pin to a version.
#[derive(Clone)]
pub struct Repin<'a> {
    pub instance: &'a Instance,
    pub version: Version,
    /// The version's folder, for an instance that runs from one.
    pub dir: Option<RelPath>,
    /// The commit or digest of a remote version, where that is known.
    pub revision: Option<String>,
    /// The provider's entry for `.terraform.lock.hcl` at that version, once Terraform has produced
    /// it.
    pub lock_entry: Option<Block>,
}

impl<'a> Repin<'a> {
    pub fn new(instance: &'a Instance, version: &Version, dir: Option<RelPath>) -> Self {
        Self {
            instance,
            version: version.clone(),
            dir,
            revision: None,
            lock_entry: None,
        }
    }
    /// The folder that the instance leaves and the one that it goes to, if it runs from folders.
    pub fn folders(&self) -> Option<(&RelPath, &RelPath)> {
        self.instance.dir().zip(self.dir.as_ref())
    }
}

/// A module that the pin names by its remote address, so that the module is never vendored.
#[derive(Clone, Debug, Default)]
pub struct RemoteModule {
    /// The whole source, where it can be evaluated.
    pub(in crate::stacks) source: Option<Secret>,
    /// Whether so little of the source is known that it could be a folder of the project.
    pub(in crate::stacks) may_be_local: bool,
    /// The commit or digest, where the pin is one.
    pub revision: Option<String>,
    /// The folder that the module is downloaded into, if that folder is kept between runs.
    pub download: Option<RelPath>,
}

impl RemoteModule {
    /// Creates a remote module from an address that has no version yet. `source` stays empty if
    /// that kind of address cannot hold a version.
    pub(in crate::stacks) fn published_at(address: &str) -> Self {
        let sign = if address.contains('?') { '&' } else { '?' };
        let fits = |key: &str| {
            let whole = format!("{address}{sign}{key}=0");
            matches!(
                (key, Source::parse(&whole).ok()?.origin),
                ("ref", Origin::Git { .. })
                    | ("tag", Origin::Oci(_))
                    | ("version", Origin::Registry(_))
            )
            .then_some(whole)
        };
        let whole = if version_in(address).is_some() {
            Some(address.to_owned())
        } else {
            ["ref", "tag", "version"].into_iter().find_map(fits)
        };
        Self {
            source: whole.map(Secret::new),
            ..Self::default()
        }
    }

    /// Returns the source without credentials, and with a placeholder for the version.
    pub fn public_source(&self) -> Option<String> {
        let source = self.source.as_ref()?.expose().replace("digest=", "tag=");
        Some(without_secrets(&with_version(&source, "0")))
    }

    /// Returns the source at another version, or `None` if the source cannot be evaluated.
    pub fn source_at(&self, version: &Version) -> Option<Source> {
        let mut written = self.source.as_ref()?.expose().to_owned();
        if !version.is_digest() {
            written = written.replace("digest=", "tag=");
        }
        Source::parse(&with_version(&written, version.as_str())).ok()
    }
}

#[derive(Clone, Debug)]
pub struct Obstacle {
    pub kind: ObstacleKind,
    pub diagnostic: Diagnostic,
    /// The text of the pin, if the pin belongs to a module call.
    pub written: Option<String>,
}

/// The reason why a pin is not one literal version that vend can edit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObstacleKind {
    NoVersion,
    Range,
    Computed,
    /// The root also calls the same module at another version.
    MixedVersions,
    /// One literal sets the version for several stages or components.
    Shared,
}
