//! The blocks of one folder of Terraform files.

use crate::model::state::{self, Certainty, State};
use crate::model::{Error, Files, RelPath, Result};
use crate::syntax::hcl::{self, Block, Expr};
use crate::syntax::hcl_json;

pub fn is_terraform_file(path: &RelPath) -> bool {
    [".tf", ".tofu", ".tf.json", ".tofu.json"]
        .iter()
        .any(|extension| path.name().ends_with(extension))
        && !path.name().starts_with('.')
}

/// Each file of a folder, parsed. OpenTofu reads `x.tofu` instead of `x.tf`.
fn parse_all(files: &dyn Files, dir: &RelPath) -> Result<Vec<Result<(RelPath, Block)>>> {
    let paths = files.walk(dir, &|_| false)?;
    let is_read = |path: &&RelPath| {
        is_terraform_file(path)
            && !path.name().rsplit_once(".tf").is_some_and(|(stem, rest)| {
                paths.contains(&dir.join(&format!("{stem}.tofu{rest}")))
            })
    };
    let parse = |path: &RelPath| {
        let parser = if path.name().ends_with(".json") {
            hcl_json::parse
        } else {
            hcl::parse
        };
        Ok((
            path.clone(),
            parser(path, &files.text(path)?.unwrap_or_default())?,
        ))
    };
    Ok(paths.iter().filter(is_read).map(parse).collect())
}

/// A folder's Terraform files, parsed.
pub struct Module {
    pub dir: RelPath,
    pub files: Vec<(RelPath, Block)>,
}

impl Module {
    pub fn read(files: &dyn Files, dir: &RelPath) -> Result<Self> {
        Ok(Self {
            dir: dir.clone(),
            files: Error::collect(parse_all(files, dir)?)?,
        })
    }

    /// As much of a component's folder as parses, for checks that Terraform itself will repeat.
    pub fn read_leniently(files: &dyn Files, dir: &RelPath) -> Result<Self> {
        // Atmos writes this file for whichever stack ran last.
        let own = parse_all(files, dir)?
            .into_iter()
            .flatten()
            .filter(|(path, _)| path.name() != "backend.tf.json");
        Ok(Self {
            dir: dir.clone(),
            files: own.collect(),
        })
    }

    /// What the `wanted` top-level blocks say, whichever files they stand in.
    pub fn outline(&self, wanted: &dyn Fn(&Block) -> bool) -> std::collections::BTreeSet<String> {
        self.files
            .iter()
            .flat_map(|(_, file)| &file.blocks)
            .filter(|block| wanted(block))
            .map(Block::canonical)
            .collect()
    }

    /// The top-level blocks of a kind, each with its file.
    pub fn blocks<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = (&'a RelPath, &'a Block)> {
        self.files
            .iter()
            .flat_map(move |(path, file)| file.blocks(kind).map(move |block| (path, block)))
    }

    /// The `source` of each call of a module by a relative path.
    pub fn local_calls(&self) -> impl Iterator<Item = (&RelPath, &Expr, &str)> {
        let sources = self.blocks("module").filter_map(|(file, block)| {
            Some((file, block.attribute("source")?, block.text("source")?))
        });
        sources.filter(|(.., path)| path.starts_with("./") || path.starts_with("../"))
    }

    /// Where Terraform keeps the state when it runs in this folder with nothing else set.
    pub fn default_state(&self) -> State {
        self.declared_state("default")
            .unwrap_or_else(|| State::InFolder {
                file: self.dir.join("terraform.tfstate"),
            })
    }

    /// Where the backend that the folder itself declares keeps a workspace's state.
    pub fn declared_state(&self, workspace: &str) -> Option<State> {
        let block = self
            .blocks("terraform")
            .flat_map(|(_, block)| &block.blocks)
            .filter(|block| matches!(block.kind.as_str(), "backend" | "cloud"))
            .last()?;
        let kind = if block.kind == "cloud" {
            "cloud"
        } else {
            block.label()
        };
        let mut backend = DeclaredBackend {
            block,
            certainty: Certainty::Known,
        };
        let address = state::address(kind, workspace, &mut backend);
        Some(match self.dir.join(&address) {
            _ if kind != "local" || address.starts_with('/') => State::Elsewhere {
                address,
                certainty: backend.certainty,
            },
            file if file.is_within(&self.dir) => State::InFolder { file },
            file => State::Elsewhere {
                address: file.to_string(),
                certainty: backend.certainty,
            },
        })
    }
}

/// A `backend` or `cloud` block, and how much of it was literal.
struct DeclaredBackend<'a> {
    block: &'a Block,
    certainty: Certainty,
}

impl state::Backend for DeclaredBackend<'_> {
    fn setting(&mut self, path: &[&str]) -> Option<String> {
        let (key, nested) = path.split_last()?;
        let value = nested
            .iter()
            .try_fold(self.block, |block, kind| {
                block.blocks.iter().find(|inner| inner.kind == *kind)
            })?
            .attribute(key)?;
        if value.text().is_none() {
            self.certainty = Certainty::Opaque;
        }
        Some(value.text().unwrap_or(&value.source).to_owned())
    }
}
