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

/// One use of a component in one stack.
#[derive(Clone)]
pub struct Instance {
    pub id: InstanceId,
    pub stage: Option<Stage>,
    pub pipeline: Option<PipelineName>,
    pub code: Code,
    /// The component and version that `code` stands for.
    pub component: Option<ComponentId>,
    pub version: Option<Version>,
    /// Whether its pin is `1.2.0` in a registry, while `version` is the tag `v1.2.0` that other stages pin in git.
    pub(super) omits_v: bool,
    /// One for each stack file that defines the instance; nearly always one.
    pub pins: Vec<Pin>,
    /// The stack file or folder of the unit that has it.
    pub(super) stack_path: RelPath,
    /// The names that its root's `moved` blocks say it had.
    pub former_names: Vec<String>,
    /// False where the stack turns it off, so that it runs nothing.
    pub enabled: bool,
    /// Whether its tool copies its folder elsewhere to run it, so that no path leads out of it.
    pub runs_from_copy: bool,
    pub workspace: Option<String>,
    /// Where its stack puts its state. `backend` says whether its folder has the last word.
    pub state: Option<State>,
    pub backend: Backend,

    /// Set where its pin also serves others, and no override can stand in.
    pub(super) sharing: Option<Arc<Obstacle>>,
    pub(super) tool: &'static dyn Tool,
}

/// What decides where an instance's state is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Backend {
    /// Its stack alone.
    OfStack,
    /// Its stack, through a file that the tool writes into the folder. An override file there wins.
    Written,
    /// Its folder, since the tool writes nothing there. With no backend in it, the state is local.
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
    /// A folder that a manifest vendors at the version that it names, beside other such tracks.
    Track { base: RelPath, dir: RelPath },
    /// Fetched when it runs, at the version that the pin names.
    Remote {
        address: String,
        folder: Option<String>,
    },
    /// Chosen by an expression that cannot be evaluated here.
    Unknown { expression: String },
}

impl Instance {
    /// One that runs, and of which nothing more is known yet.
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

    /// A version of its component, as its own pin would hold it.
    pub fn spell(&self, version: &Version) -> Version {
        match &self.version {
            _ if self.omits_v => version.with_v(false),
            Some(old) => version.in_place_of(old),
            None => version.clone(),
        }
    }

    /// The version of its component that a release of its own source is.
    pub fn version_of_release(&self, release: &Version) -> Version {
        if self.omits_v {
            release.with_v(true)
        } else {
            release.clone()
        }
    }

    /// The remote module that it calls, at a version of its component. None if that cannot be evaluated.
    pub fn source_at(&self, version: &Version) -> Option<Source> {
        self.remote_module()?.source_at(&self.spell(version))
    }

    /// Where its pin is written, if it is.
    pub fn site(&self) -> Option<&Site> {
        self.pins.first()?.site.as_ref()
    }

    /// The file that a move would write: the pin's own, or the stack's where an override can go
    /// there.
    pub fn file_to_edit(&self) -> Option<&RelPath> {
        let pin = self.pins.first()?;
        match &pin.site {
            Some(site) if !pin.form.can_override(pin) => Some(&site.file),
            _ => Some(&pin.stack_path),
        }
    }

    /// Whether its pin is text that can be replaced or overridden, rather than an expression or a
    /// bare address.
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

    /// Whether its version could be told if it had one, which is not so for a range or an
    /// expression.
    pub fn is_tracked(&self) -> bool {
        let is_computed = |obstacle: &Obstacle| {
            matches!(obstacle.kind, ObstacleKind::Computed | ObstacleKind::Range)
        };
        self.version.is_some()
            || (!matches!(self.code, Code::Unknown { .. })
                && !self.obstacle().is_some_and(is_computed))
    }

    /// Whether it may run from a folder of the project, and which cannot be told.
    pub fn has_unknown_folder(&self) -> bool {
        matches!(self.code, Code::Unknown { .. })
            || self
                .remote_module()
                .is_some_and(|module| module.may_be_local)
    }

    /// Its state's address, if that is known and is no file in its folder.
    pub fn remote_state(&self) -> Option<&str> {
        self.state.as_ref()?.remote()
    }

    /// The name that its state knows it by, if it is a module of a root.
    pub fn module_address(&self) -> Option<String> {
        self.tool.module_address(self)
    }

    pub fn is_in(&self, stage: &Stage) -> bool {
        self.stage.as_ref() == Some(stage)
    }

    pub(super) fn is_run_by(&self, tool: &dyn Tool) -> bool {
        self.tool.name() == tool.name()
    }

    /// Whether it has a run and a state of its own, rather than sharing those of its stack.
    pub fn is_applied_alone(&self) -> bool {
        self.tool.applies_instances_alone()
    }

    /// Whether Terraform runs it, so that it has a plan.
    pub fn can_be_planned(&self) -> bool {
        self.tool.can_plan(self)
    }

    /// Says so if becoming `new` would leave behind a state that its tool keeps in a place of its
    /// own.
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

    /// Its folder without the version.
    pub fn stem(&self) -> Option<RelPath> {
        if let Code::Track { dir, .. } = &self.code {
            return Some(dir.parent());
        }
        self.family()
            .map(Family::stem)
            .or_else(|| self.dir().cloned())
    }

    /// The folder as its tool's users name it.
    pub fn folder_name(&self) -> Option<String> {
        match &self.code {
            Code::Folder { base, dir, .. } | Code::Track { base, dir } => {
                Some(self.tool.folder_name(base, dir).to_string())
            }
            Code::Remote { folder, .. } => folder.clone(),
            Code::Unknown { .. } => None,
        }
    }

    /// The folder that its code is fetched into, where that outlasts a run.
    pub fn download(&self) -> Option<&RelPath> {
        self.remote_module()?.download.as_ref()
    }

    /// Why its pin cannot be moved, if it cannot.
    pub fn obstacle(&self) -> Option<&Obstacle> {
        self.pins
            .first()?
            .form
            .obstacle()
            .or(self.sharing.as_deref())
    }

    /// The module that it fetches when it runs, where vend can follow that to a commit or digest.
    pub fn remote_module(&self) -> Option<&RemoteModule> {
        self.pins.first()?.form.remote_module()
    }
}

/// What picks an instance's version in one stack file.
#[derive(Clone)]
pub struct Pin {
    /// The stack's own file, where an override would go.
    pub stack_path: RelPath,
    /// The text that sets the pin today, if any does.
    pub site: Option<Site>,
    pub(in crate::stacks) form: Arc<dyn PinForm>,
}

impl Pin {
    /// A pin in place of this one, at `keys` below an Atmos instance.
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

    /// Whether the pin can be moved without changing its site.
    fn can_override(&self, _pin: &Pin) -> bool {
        false
    }

    /// Whether its override also moves the others in its stack that have the same site.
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

/// One instance and what it is to run.
#[derive(Clone)]
pub struct Repin<'a> {
    pub instance: &'a Instance,
    pub version: Version,
    /// The version's folder, for an instance that runs from one.
    pub dir: Option<RelPath>,
    /// The commit or digest of a remote version, where that is known.
    pub revision: Option<String>,
    /// A provider's entry as Terraform locks it at that version, once it has been asked.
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

/// A module that is pinned where it is published.
#[derive(Clone, Debug, Default)]
pub struct RemoteModule {
    /// The whole source, where it can be evaluated.
    pub(in crate::stacks) source: Option<Secret>,
    /// Whether so little of the source is known that it could be a folder of the project.
    pub(in crate::stacks) may_be_local: bool,
    /// The commit or digest, where the pin is one.
    pub revision: Option<String>,
    /// The folder that it is fetched into, where that outlasts a run.
    pub download: Option<RelPath>,
}

impl RemoteModule {
    /// One whose address has no version yet. It has no source if that kind of address cannot hold
    /// one.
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

    /// Its source without credentials, with a placeholder for the version.
    pub fn public_source(&self) -> Option<String> {
        let source = self.source.as_ref()?.expose().replace("digest=", "tag=");
        Some(without_secrets(&with_version(&source, "0")))
    }

    /// The source at another version, unless it cannot be evaluated.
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
    /// What the pin says, where it is that of a call.
    pub written: Option<String>,
}

/// What a pin has in place of one literal version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObstacleKind {
    NoVersion,
    Range,
    Computed,
    /// Its root calls the module at another version too.
    MixedVersions,
    /// It is one literal for several stages or components.
    Shared,
}
