//! The blocks of one folder of Terraform files.

use crate::model::state::{self, Certainty, State};
use crate::model::{Error, Files, RelPath, Result};
use crate::syntax::hcl::{self, Block, Expr};

pub fn is_terraform_file(path: &RelPath) -> bool {
    [".tf", ".tofu"].iter().any(|extension| path.name().ends_with(extension)) && !path.name().starts_with('.')
}

pub struct Module {
    pub dir: RelPath,
    pub files: Vec<(RelPath, Block)>,
}

impl Module {
    pub fn read(files: &dyn Files, dir: &RelPath) -> Result<Self> {
        let paths = files.walk(dir, &|_| false)?.into_iter().filter(is_terraform_file);
        let parsed = paths.map(|path| Ok((path.clone(), hcl::parse(&path, &files.text(&path)?.unwrap_or_default())?)));
        Ok(Self { dir: dir.clone(), files: Error::collect(parsed)? })
    }

    /// As much of the folder as parses, for checks that Terraform itself will repeat.
    pub fn read_leniently(files: &dyn Files, dir: &RelPath) -> Result<Self> {
        let paths = files.walk(dir, &|_| false)?.into_iter().filter(is_terraform_file);
        let parsed = paths.filter_map(|path| Some((path.clone(), hcl::parse(&path, &files.text(&path).ok()??).ok()?)));
        Ok(Self { dir: dir.clone(), files: parsed.collect() })
    }

    /// The top-level blocks of a kind, each with its file.
    pub fn blocks<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = (&'a RelPath, &'a Block)> {
        self.files.iter().flat_map(move |(path, file)| file.blocks(kind).map(move |block| (path, block)))
    }

    /// The `source` of each call of a module by a relative path.
    pub fn local_calls(&self) -> impl Iterator<Item = (&RelPath, &Expr, &str)> {
        let sources = self
            .blocks("module")
            .filter_map(|(file, block)| Some((file, block.attribute("source")?, block.text("source")?)));
        sources.filter(|(.., path)| path.starts_with("./") || path.starts_with("../"))
    }

    /// Where the backend that the folder itself declares keeps a workspace's state.
    pub fn declared_state(&self, workspace: &str) -> Option<State> {
        let block = self
            .blocks("terraform")
            .flat_map(|(_, block)| &block.blocks)
            .filter(|block| matches!(block.kind.as_str(), "backend" | "cloud"))
            .last()?;
        let kind = if block.kind == "cloud" { "cloud" } else { block.label() };
        let mut backend = Declared { block, certainty: Certainty::Known };
        let address = state::address(kind, workspace, &mut backend);
        Some(match self.dir.join(&address) {
            _ if kind != "local" || address.starts_with('/') => {
                State::Elsewhere { address, certainty: backend.certainty }
            }
            file if file.is_within(&self.dir) => State::InFolder { file },
            file => State::Elsewhere { address: file.to_string(), certainty: backend.certainty },
        })
    }
}

struct Declared<'a> {
    block: &'a Block,
    certainty: Certainty,
}

impl state::Backend for Declared<'_> {
    fn setting(&mut self, path: &[&str]) -> Option<String> {
        let (key, nested) = path.split_last()?;
        let value = nested
            .iter()
            .try_fold(self.block, |block, kind| block.blocks.iter().find(|inner| inner.kind == *kind))?
            .attribute(key)?;
        if value.text().is_none() {
            self.certainty = Certainty::Opaque;
        }
        Some(value.text().unwrap_or(&value.source).to_owned())
    }
}
