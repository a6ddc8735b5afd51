//! `moved`: the `moved` blocks that would keep a refactor from replacing anything.

use std::path::Path;

use crate::interface::MovedAddress;
use crate::interface::moved;
use crate::interface::moved::Pairing;
use crate::model::text::list;
use crate::model::{Diagnostic, Observer, Result};
use crate::sys::fs::AtPath;

/// Pairs what a plan deletes with what it creates. `plan` is a path from `dir`.
pub fn run(dir: &Path, plan: &Path, observer: &dyn Observer) -> Result<Pairing> {
    let path = dir.join(plan);
    let bytes = std::fs::read(&path).at("read", &path)?;
    let Ok(parsed) = serde_json::from_slice(&bytes) else {
        return Diagnostic::error(format!("{} is not a plan in JSON", plan.display()))
            .hint("make it with `terraform show -json PLANFILE`")
            .fail();
    };
    let pairing = moved::pair(&parsed);
    for open in &pairing.ambiguous {
        observer.notice(
            Diagnostic::error(format!(
                "vend cannot tell which new resource {} became",
                open.from
            ))
            .detail(format!("it could be: {}", list(&open.candidates)))
            .hint("write its `moved` block by hand, if it moves at all"),
        );
    }
    for address in &pairing.deleted {
        observer.notice(Diagnostic::warning(format!(
            "{address} is deleted, and nothing of its type is created"
        )));
    }
    Ok(pairing)
}

/// The `moved` blocks for the pairs, as Terraform code.
pub fn blocks(pairing: &Pairing) -> String {
    let blocks: Vec<String> = pairing.moved.iter().map(MovedAddress::to_block).collect();
    blocks.join("\n")
}
