//! The parts of a Terraform file that a root's instances come from, where its pins are literal.

use super::Folder;
use crate::model::{Files, RelPath};
use crate::syntax::hcl::{self, Block, Expr};

/// The arguments of a call that are not its inputs.
const DECIDING: [&str; 4] = ["source", "version", "count", "for_each"];

/// Whether no local, default or input bears on the folder's instances.
pub fn is_all_that_counts(folder: &Folder) -> bool {
    let module = &folder.module;
    let mut pins = module
        .blocks("module")
        .flat_map(|(_, call)| [call.attribute("source"), call.attribute("version")])
        .flatten();
    let mut backends = module
        .blocks("terraform")
        .flat_map(|(_, settings)| settings.blocks("backend").chain(settings.blocks("cloud")));
    folder.unit.is_none()
        && !folder.has_expressions
        && pins.all(Expr::is_literal)
        && backends.all(Block::is_literal)
}

pub fn is_kept(path: &RelPath, before: &dyn Files, after: &dyn Files) -> bool {
    let (Ok(Some(old)), Ok(Some(new))) = (hcl::read(before, path), hcl::read(after, path)) else {
        return false;
    };
    outline(&old).count() == outline(&new).count()
        && outline(&old)
            .zip(outline(&new))
            .all(|(old, new)| is_alike(old, new))
}

fn outline(file: &Block) -> impl Iterator<Item = &Block> {
    file.blocks.iter().filter(|block| {
        matches!(
            block.kind.as_str(),
            "module" | "moved" | "terraform" | "variable"
        )
    })
}

fn is_alike(old: &Block, new: &Block) -> bool {
    if old.kind != new.kind || old.labels != new.labels {
        return false;
    }
    match old.kind.as_str() {
        // A comment behind a commit names its version.
        "module" => DECIDING.iter().all(|name| {
            old.attribute(name).map(Expr::source_to_line_end)
                == new.attribute(name).map(Expr::source_to_line_end)
        }),
        // Only their names count, in telling which var files go together.
        "variable" => true,
        _ => old.canonical() == new.canonical(),
    }
}
