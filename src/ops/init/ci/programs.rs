//! Which programs the train job installs, and in which versions.
//!
//! A version manager's file, such as `.terraform-version`, is read each time that the job runs. Without such a file the
//! job names the newest known version that every constraint in the project admits.

use std::collections::BTreeSet;

use crate::interface::{Module, Program};
use crate::model::constraint::{Constrained, Requirement};
use crate::model::text::{list, shell_word};
use crate::model::{Diagnostic, RelPath, Result, Version};
use crate::project::{Project, Snapshot};
use crate::stacks::terraform::installed_version::{Managed, named_for};
use crate::syntax::hcl;

/// A program that is published as a download.
pub struct Download {
    pub program: &'static str,
    pub releases: &'static str,
    /// The folder of a release below `releases`.
    pub tag: &'static str,
    managed: Managed,
    /// The variable that overrides the version.
    variable: &'static str,
    /// The last known release of each minor version, oldest first.
    known: &'static str,
}

const TERRAFORM: Download = Download {
    program: "terraform",
    releases: "https://releases.hashicorp.com/terraform",
    tag: "$version",
    managed: Managed::of(Program::Terraform),
    variable: "TERRAFORM_VERSION",
    known: "1.0.11 1.1.9 1.2.9 1.3.10 1.4.7 1.5.7 1.6.6 1.7.5 1.8.5 1.9.8 1.10.5 1.11.4 1.12.2 \
            1.13.5 1.14.9 1.15.5",
};

const OPENTOFU: Download = Download {
    program: "tofu",
    releases: "https://github.com/opentofu/opentofu/releases/download",
    tag: "v$version",
    managed: Managed::of(Program::OpenTofu),
    variable: "TERRAFORM_VERSION",
    known: "1.6.3 1.7.8 1.8.9 1.9.1 1.10.6 1.11.5",
};

const TERRAGRUNT: Download = Download {
    program: "terragrunt",
    releases: "https://github.com/gruntwork-io/terragrunt/releases/download",
    tag: "v$version",
    managed: Managed::TERRAGRUNT,
    variable: "TERRAGRUNT_VERSION",
    known: "1.0.6",
};

pub struct Install {
    pub download: &'static Download,
    /// A version, or shell code that gives one.
    pub version: String,
}

/// What the train job needs to plan a stage or to lock a provider.
#[derive(Default)]
pub struct Installs {
    pub terraform: Option<Install>,
    pub terragrunt: Option<Install>,
}

pub fn needed(project: &Project<'_>) -> Result<Installs> {
    let settings = &project.settings;
    let plans = settings.stages.iter().any(|stage| stage.plan);
    if settings.providers.is_empty() && !plans {
        return Ok(Installs::default());
    }
    let snapshot = project.snapshot()?;
    let stacks = &snapshot.stacks;
    let mut dirs: BTreeSet<&RelPath> = stacks.roots.iter().collect();
    dirs.extend(
        stacks
            .instances
            .iter()
            .filter_map(|instance| instance.dir()),
    );

    let mut of_terraform = BTreeSet::new();
    let mut of_terragrunt = BTreeSet::new();
    for dir in &dirs {
        let module = Module::read_leniently(snapshot.files, dir)?;
        of_terraform.extend(
            module
                .blocks("terraform")
                .filter_map(|(_, block)| block.text("required_version"))
                .map(str::to_owned),
        );
    }
    let units = dirs
        .iter()
        .flat_map(|dir| ["terragrunt.hcl", "terragrunt.stack.hcl"].map(|name| dir.join(name)));
    let pins = stacks
        .instances
        .iter()
        .filter_map(|instance| Some(instance.location()?.file));
    let mut terragrunt_files: BTreeSet<RelPath> = units
        .chain(pins)
        .chain(stacks.reads.iter().cloned())
        .collect();
    terragrunt_files.retain(|file| file.name().ends_with(".hcl") && snapshot.files.is_file(file));
    for body in terragrunt_files
        .iter()
        .filter_map(|file| hcl::read(snapshot.files, file).ok()?)
    {
        of_terraform.extend(body.text("terraform_version_constraint").map(str::to_owned));
        of_terragrunt.extend(
            body.text("terragrunt_version_constraint")
                .map(str::to_owned),
        );
    }

    let program = settings
        .terraform
        .as_deref()
        .or(project.atmos.terraform.command.as_deref())
        .and_then(Program::named);
    let terraform = if program == Some(Program::OpenTofu) {
        &OPENTOFU
    } else {
        &TERRAFORM
    };
    let has_units = terragrunt_files
        .iter()
        .any(|file| file.name().starts_with("terragrunt."));
    Ok(Installs {
        terraform: Some(terraform.install(&snapshot, &dirs, &of_terraform)),
        terragrunt: (plans && has_units)
            .then(|| TERRAGRUNT.install(&snapshot, &dirs, &of_terragrunt)),
    })
}

impl Download {
    fn install(
        &'static self,
        snapshot: &Snapshot<'_>,
        dirs: &BTreeSet<&RelPath>,
        constraints: &BTreeSet<String>,
    ) -> Install {
        let project = snapshot.project;
        let top = project.env.git_top.clone().unwrap_or_default();
        let root = RelPath::root();
        let named = Vec::from_iter(
            dirs.iter()
                .copied()
                .chain([&root])
                .filter_map(|dir| named_for(snapshot.files, &top, dir, self.managed)),
        );
        let disagreement = |asked: String| {
            Diagnostic::warning(format!(
                "the train job installs one version of {}, and vend knows none that fits all of: \
                 {asked}",
                self.program
            ))
            .hint(format!("set the variable {} on the forge", self.variable))
        };
        let newest = named
            .iter()
            .max_by(|a, b| a.1.order(&b.1))
            .map(|(file, number)| (project.env.prefix().join(file.as_str()), number));
        // A line break would end the job's script, and a forge expands `${{` before the shell runs.
        if let Some((file, number)) =
            newest.filter(|(file, _)| !file.as_str().contains(|c: char| c.is_control() || c == '$'))
        {
            if named.iter().any(|(_, other)| other.order(number).is_ne()) {
                project
                    .observer
                    .notice(disagreement(list(BTreeSet::from_iter(
                        named.iter().map(|(file, _)| file),
                    ))));
            }
            let pattern = format!(
                r"s/^ *({}[^[:alnum:]_-]+)?v?([0-9]+\.[0-9][[:alnum:].-]*).*/\2/p",
                self.managed.tool
            );
            return Install {
                download: self,
                version: format!(
                    "$(sed -nE '{pattern}' {} | head -n 1)",
                    shell_word(&format!("./{file}"))
                ),
            };
        }
        let version = self.admitted_by(constraints).unwrap_or_else(|| {
            project.observer.notice(disagreement(list(constraints)));
            Version::new(self.known.rsplit(' ').next().unwrap_or_default())
        });
        Install {
            download: self,
            version: version.to_string(),
        }
    }

    /// The newest known version that all constraints admit, or else such a version that one of them names.
    fn admitted_by(&self, constraints: &BTreeSet<String>) -> Option<Version> {
        let requirements = Vec::from_iter(
            constraints
                .iter()
                .filter_map(|text| Requirement::parse(text, Constrained::Provider)),
        );
        let written = constraints
            .iter()
            .flat_map(|text| text.split(|c: char| !c.is_ascii_digit() && c != '.'));
        let whole = written.filter(|text| !text.is_empty()).map(|text| {
            format!(
                "{text}{}",
                ".0".repeat(2_usize.saturating_sub(text.matches('.').count()))
            )
        });
        let mut candidates = self
            .known
            .rsplit(' ')
            .map(Version::new)
            .chain(whole.map(|text| Version::new(&text)));
        candidates.find(|version| {
            version.number().is_some_and(|number| {
                requirements
                    .iter()
                    .all(|requirement| requirement.admits(&number))
            })
        })
    }
}
