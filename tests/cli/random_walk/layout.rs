//! The files that stand for what the oracle knows, as each tool has them.

use std::collections::BTreeMap;

use super::oracle::{Oracle, Pins, Stack, Version};
use crate::fixtures::{ATMOS, S3};
use crate::support::Dir;

pub const NEWEST: Version = 6;
pub const HOST: &str = "https://git.example.invalid";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tool {
    Atmos,
    Terraform,
    Terragrunt,
}

#[derive(PartialEq)]
enum Entry {
    File(String),
    Link(String),
}

pub fn tag(version: Version) -> String {
    format!("{version}.0.0")
}

pub fn project_folder(oracle: &Oracle) -> String {
    format!("infra{}", oracle.project_moves)
}

pub fn stage_name(oracle: &Oracle, stage: usize) -> &'static str {
    [
        "dev",
        ["staging", "uat", "qa"][oracle.stage_renames % 3],
        "prod",
    ][stage]
}

impl Tool {
    /// A name that means the component whether or not it has a namesake.
    pub fn component(self) -> &'static str {
        match self {
            Self::Atmos => "vpc",
            Self::Terraform | Self::Terragrunt => "acme/modules/vpc",
        }
    }

    /// What a first stage can choose from.
    pub fn available(self, oracle: &Oracle) -> Vec<Version> {
        match self {
            Self::Atmos => (1..=NEWEST).collect(),
            Self::Terraform | Self::Terragrunt => oracle
                .present()
                .into_iter()
                .map(|stack| oracle.pin(stack))
                .collect(),
        }
    }

    pub fn stack_name(self, oracle: &Oracle, stack: &Stack) -> String {
        let place = format!("{}/r{}", stage_name(oracle, stack.stage), stack.name);
        match self {
            Self::Atmos => place,
            Self::Terraform => format!("live/{place}"),
            Self::Terragrunt => format!("live/{place}/vpc"),
        }
    }

    pub fn stacks_folder(self) -> &'static str {
        if self == Self::Atmos {
            "stacks"
        } else {
            "live"
        }
    }

    fn file(self, place: &str) -> String {
        match self {
            Self::Atmos => format!("stacks/{place}.yaml"),
            Self::Terraform => format!("live/{place}/main.tf"),
            Self::Terragrunt => format!("live/{place}/vpc/terragrunt.hcl"),
        }
    }

    fn file_of(self, oracle: &Oracle, stack: &Stack) -> String {
        self.file(&format!(
            "{}/r{}",
            stage_name(oracle, stack.stage),
            stack.name
        ))
    }

    fn text(self, owner: &str, version: Version, address: usize) -> String {
        let version = tag(version);
        let source = format!("  source = \"git::{HOST}/{owner}/modules.git//vpc?ref={version}\"\n");
        let settings = format!("    bucket = \"states\"\n    key = \"a{address}\"\n");
        match self {
            Self::Atmos => {
                let folder = if owner == "acme" {
                    "vpc".to_owned()
                } else {
                    format!("{owner}/vpc")
                };
                format!(
                    "{S3}components:\n  terraform:\n    vpc:\n      metadata:\n        name: \
                     vpc\n        terraform_workspace: a{address}\n        component: \
                     {folder}/{version}\n"
                )
            }
            Self::Terraform => format!(
                "terraform {{\n  backend \"s3\" {{\n{settings}  }}\n}}\nmodule \"vpc\" \
                 {{\n{source}}}\n"
            ),
            Self::Terragrunt => format!(
                "remote_state {{\n  backend = \"s3\"\n  config = {{\n{settings}  \
                 }}\n}}\nterraform {{\n{source}}}\n"
            ),
        }
    }

    /// Whether a [`Self::stranger`] can be told from the component itself. If prod has no other
    /// stack, a remote module of the same name looks like the component at a new address.
    pub fn allows_stranger(self, oracle: &Oracle) -> bool {
        self == Self::Atmos || !oracle.in_stage(2).is_empty()
    }

    /// The path and text of a stack in prod that runs another module of the same short name.
    pub fn stranger(self, owner: &str, address: usize) -> (String, String) {
        (
            self.file(&format!("prod/{owner}")),
            self.text(owner, 9, address),
        )
    }

    fn entries(self, oracle: &Oracle) -> BTreeMap<String, Entry> {
        let mut files = BTreeMap::new();
        let soak = if oracle.has_soak { ", soak: 1d" } else { "" };
        let applied = if oracle.requires_applied {
            ", require_applied: true"
        } else {
            ""
        };
        let mode = if oracle.may_skip {
            "previous-stage"
        } else {
            "every-version"
        };
        files.insert(
            "vend.yaml".to_owned(),
            format!(
                "stages: [{{name: dev{applied}}}, {{name: {}{soak}{applied}}}, {{name: \
                 prod{applied}}}]\nlockstep: {mode}\n",
                stage_name(oracle, 1)
            ),
        );
        if self == Self::Atmos {
            files.insert("atmos.yaml".to_owned(), ATMOS.to_owned());
            let folders = (1..=NEWEST)
                .map(|version| format!("vpc/{}", tag(version)))
                .chain(["other/vpc/9.0.0", "third/vpc/9.0.0"].map(String::from));
            files.extend(folders.map(|folder| {
                (
                    format!("components/terraform/{folder}/main.tf"),
                    format!("# {folder}\n"),
                )
            }));
        }
        files.extend(oracle.has_namesake.then(|| self.stranger("other", 1000)));

        let mut entries = BTreeMap::new();
        for index in oracle.present() {
            let stack = &oracle.stacks[index];
            let mut path = self.file_of(oracle, stack);
            if stack.is_linked {
                let target = format!(".links/{index}");
                let up = "../".repeat(path.matches('/').count());
                entries.insert(path, Entry::Link(format!("{up}{target}")));
                path = target;
            }
            files.insert(path, self.text("acme", stack.pin(), stack.address));
        }
        entries.extend(
            files
                .into_iter()
                .map(|(path, text)| (path, Entry::File(text))),
        );
        entries
    }

    /// Edits the project by hand, from one state to another.
    pub fn write(self, project: &Dir, old: Option<&Oracle>, new: &Oracle) {
        let old = old.map(|old| self.entries(old)).unwrap_or_default();
        let new = self.entries(new);
        for (path, _) in old
            .iter()
            .filter(|(path, entry)| new.get(*path) != Some(entry))
        {
            std::fs::remove_file(project.path.join(path)).unwrap();
        }
        for (path, entry) in new
            .iter()
            .filter(|(path, entry)| old.get(*path) != Some(entry))
        {
            match entry {
                Entry::File(text) => project.write(path, text),
                Entry::Link(target) => project.link(path, target),
            };
        }
    }

    /// The pins as the files have them.
    pub fn pins(self, project: &Dir, oracle: &Oracle) -> Pins {
        let pin = |stack: usize| {
            let text = project.read(&self.file_of(oracle, &oracle.stacks[stack]));
            (1..=NEWEST)
                .find(|version| text.contains(&tag(*version)))
                .unwrap()
        };
        oracle
            .present()
            .into_iter()
            .map(|stack| (stack, pin(stack)))
            .collect()
    }

    /// The files that are not, byte for byte, what the oracle says.
    pub fn differences(self, project: &Dir, oracle: &Oracle) -> Vec<String> {
        let differs = |(path, entry): &(String, Entry)| match entry {
            Entry::File(text) => project.read(path) != *text,
            Entry::Link(_) => !project.path.join(path).is_symlink(),
        };
        self.entries(oracle)
            .into_iter()
            .filter(differs)
            .map(|(path, _)| path)
            .collect()
    }
}
