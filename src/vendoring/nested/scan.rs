//! Finds the calls that leave a version, and works out the edits that would point one at a copy.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::interface::{LoadedModule, ModuleCall, is_module, is_terraform_file, load_tree};
use crate::manifest::lock::{Link, Nested, copy_around, extent};
use crate::model::generated::is_redirection;
use crate::model::secret::has_credentials;
use crate::model::{Diagnostic, Files, RelPath, Result};
use crate::syntax::hcl;

/// A call that does not lead to a module of the caller's own package, or to a copy.
pub struct OpenCall {
    /// The folder of the module that makes the call.
    pub dir: RelPath,
    pub call: ModuleCall,
    /// Whether Terraform and OpenTofu read different files for this call, so that no single edit
    /// would work for both.
    pub is_ambiguous: bool,
}

/// The modules that load inside a version or package, and the calls that leave it.
pub struct Scan {
    pub modules: Vec<LoadedModule>,
    pub open: Vec<OpenCall>,
}

impl Scan {
    /// Scans from the `starts` folders. `top` is the folder of the version or package, and `nested`
    /// lists the calls that already point to copies.
    pub fn of(
        files: &dyn Files,
        top: &RelPath,
        starts: Vec<RelPath>,
        nested: &Nested,
    ) -> Result<Self> {
        let linked: BTreeSet<(RelPath, &str, &RelPath)> = nested
            .links
            .iter()
            .map(|link| (link.file.parent(), link.name.as_str(), &link.to))
            .collect();
        // From the copy of `disk`, the path `../net` may happen to reach another copy. That call is still open.
        let stays_inside = |dir: &RelPath, call: &ModuleCall, callee: &RelPath| {
            let (from, to) = (dir.seen_from(top), callee.seen_from(top));
            let package = copy_around(&from);
            callee.is_within(top)
                && is_module(files, callee)
                && (package.is_none()
                    || package == copy_around(&to)
                    || linked.contains(&(from, &call.name, &to)))
        };
        let modules = load_tree(files, starts, &stays_inside)?;
        let mut open = Vec::new();
        for module in &modules {
            let leaving = module.calls.iter().filter(|call| {
                call.folder()
                    .is_none_or(|callee| !stays_inside(&module.dir, call, callee))
            });
            open.extend(leaving.map(|call| OpenCall {
                dir: module.dir.clone(),
                call: call.clone(),
                is_ambiguous: module.ambiguous.contains(&call.name),
            }));
        }
        Ok(Self { modules, open })
    }

    /// Reports modules that call each other in a circle.
    pub fn cycle(&self) -> Option<Diagnostic> {
        let mut left: BTreeMap<&RelPath, &LoadedModule> = self
            .modules
            .iter()
            .map(|module| (&module.dir, module))
            .collect();
        // A module that calls none of the remaining modules is in no circle.
        loop {
            let before = left.len();
            for module in self.modules.iter().rev() {
                if module
                    .local_calls()
                    .all(|(_, callee)| !left.contains_key(callee))
                {
                    left.remove(&module.dir);
                }
            }
            if left.len() == before {
                break;
            }
        }
        let last = self
            .modules
            .iter()
            .rev()
            .filter(|module| left.contains_key(&module.dir));
        let (call, _) = last
            .flat_map(LoadedModule::local_calls)
            .find(|(_, callee)| left.contains_key(callee))?;
        Some(
            Diagnostic::error(format!(
                "module `{}` closes a cycle of calls, which Terraform could not run",
                call.name
            ))
            .details(left.keys().map(|dir| format!("through {dir}")))
            .hint("take a version without that call, or tell the module's owner"),
        )
    }
}

/// Makes the links for calls, and reads each folder only once. The files must not change while this
/// is in use.
#[derive(Default)]
pub struct CallBlocks(BTreeMap<RelPath, Option<Vec<CallingFile>>>);

/// A Terraform file with the place of each `module` block that sets a source or a version.
struct CallingFile {
    path: RelPath,
    text: String,
    /// The blocks by the name of their call, or `None` if the file cannot be parsed.
    blocks: Option<BTreeMap<String, Vec<Range<usize>>>>,
}

impl CallBlocks {
    /// Works out the edits that point the call `name` in `dir` at the folder `to`, which is
    /// relative to `top`. Returns `None` unless each edit can be undone exactly without storing a
    /// secret in the lock.
    pub fn links(
        &mut self,
        files: &dyn Files,
        top: &RelPath,
        dir: &RelPath,
        name: &str,
        to: &RelPath,
    ) -> Option<Vec<Link>> {
        let folder = self
            .0
            .entry(dir.clone())
            .or_insert_with(|| CallingFile::all(files, dir));
        let mut links = Vec::new();
        for file in folder.as_ref()? {
            let span = match &file.blocks {
                None if file.text.contains(name) => return None,
                None => continue,
                Some(blocks) => match blocks.get(name).map(Vec::as_slice) {
                    None => continue,
                    Some([span]) => span.clone(),
                    Some(_) => return None,
                },
            };
            let link = Link::new(&file.path.seen_from(top), &file.text[span], name, to)?;
            if link.source.as_deref().is_some_and(has_credentials) {
                return None;
            }
            links.push(link);
        }
        Some(links)
    }
}

impl CallingFile {
    fn all(files: &dyn Files, dir: &RelPath) -> Option<Vec<Self>> {
        let paths = files.walk(dir, &|_| false).ok()?.into_iter();
        paths
            .filter(|path| is_terraform_file(path) && !is_redirection(path))
            .map(|path| Self::read(files, path))
            .collect()
    }

    fn read(files: &dyn Files, path: RelPath) -> Option<Self> {
        let text = files.text(&path).ok()??;
        let blocks = hcl::parse(&path, &text).ok().map(|parsed| {
            let mut blocks: BTreeMap<String, Vec<_>> = BTreeMap::new();
            for block in parsed.blocks("module") {
                if block.attribute("source").is_some() || block.attribute("version").is_some() {
                    let spans = blocks.entry(block.label().to_owned()).or_default();
                    spans.push(extent(&path, &text, block));
                }
            }
            blocks
        });
        Some(Self { path, text, blocks })
    }
}

/// Explains why [`CallBlocks::links`] gave no links.
pub fn not_literal() -> Diagnostic {
    Diagnostic::error("its source or version is computed, or holds credentials").hint(
        "have both written as plain text on lines of their own, and let git or Terraform's \
         settings supply any credentials",
    )
}
