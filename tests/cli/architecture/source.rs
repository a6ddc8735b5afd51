//! The crate's source files, and which of them each one uses.

use std::collections::{BTreeMap, BTreeSet};

use syn::visit::{self, Visit};
use syn::{Attribute, Item, UseTree};

use crate::support::Dir;

/// The way from the crate's root to a module or an item, such as `ops`, `pull`, `run`.
pub type ItemPath = Vec<String>;

/// One file below `src`.
pub struct SourceFile {
    pub name: String,
    pub text: String,
    pub syntax: syn::File,
}

/// Every file, by its module.
pub fn files() -> BTreeMap<ItemPath, SourceFile> {
    let mut files = BTreeMap::new();
    for (name, bytes) in Dir::project().tree(concat!(env!("CARGO_MANIFEST_DIR"), "/src")) {
        let Some(stem) = name.strip_suffix(".rs") else {
            continue;
        };
        // The files at the top are entry points, which belong to no layer.
        if !stem.contains('/') {
            continue;
        }
        let module = stem
            .trim_end_matches("/mod")
            .split('/')
            .map(str::to_owned)
            .collect();
        let text = crate::support::text(bytes);
        let syntax = syn::parse_file(&text).unwrap();
        files.insert(module, SourceFile { name, text, syntax });
    }
    files
}

/// One file's use of something that another file defines.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Import {
    pub by: ItemPath,
    pub of: ItemPath,
}

/// All imports outside tests. One that goes through a re-export counts for the file behind it.
pub fn imports() -> BTreeSet<Import> {
    let mut names = BTreeMap::new();
    for (module, file) in files() {
        let mut found = Names::default();
        found.visit_file(&file.syntax);
        names.insert(module, found);
    }
    let mut imports = BTreeSet::new();
    for (module, found) in &names {
        if module.iter().any(|name| name == "tests") {
            continue;
        }
        for path in found.imported.values().chain(&found.spelled_out) {
            if let Some(of) = defining_file(&names, module, path)
                && of != *module
            {
                imports.insert(Import {
                    by: module.clone(),
                    of,
                });
            }
        }
    }
    imports
}

/// Follows a path from the module that it is written in. None if it leaves the crate.
fn defining_file(
    names: &BTreeMap<ItemPath, Names>,
    written_in: &[String],
    path: &[String],
) -> Option<ItemPath> {
    let mut module = written_in.to_vec();
    for (index, name) in path.iter().enumerate() {
        let child = [module.as_slice(), std::slice::from_ref(name)].concat();
        if name == "crate" {
            module.clear();
        } else if name == "super" {
            module.pop();
        } else if names.contains_key(&child) {
            module = child;
        } else if let Some(target) = names.get(&module).and_then(|here| here.imported.get(name))
            && target[0] != *name
        {
            return defining_file(names, &module, &[target, &path[index + 1..]].concat());
        } else if name != "self" {
            return (index > 0).then_some(module);
        }
    }
    Some(module)
}

/// The paths that one file holds.
#[derive(Default)]
struct Names {
    /// What `use` brings in, by the name that it gets.
    imported: BTreeMap<String, ItemPath>,
    spelled_out: Vec<ItemPath>,
}

impl Names {
    fn add(&mut self, tree: &UseTree, start: &[String]) {
        let then = |name: &syn::Ident| [start, &[name.to_string()]].concat();
        match tree {
            UseTree::Path(step) => self.add(&step.tree, &then(&step.ident)),
            UseTree::Group(group) => {
                for item in &group.items {
                    self.add(item, start);
                }
            }
            UseTree::Name(last) if last.ident == "self" => {
                self.imported
                    .insert(start[start.len() - 1].clone(), start.to_vec());
            }
            UseTree::Name(last) => {
                self.imported
                    .insert(last.ident.to_string(), then(&last.ident));
            }
            UseTree::Rename(last) => {
                self.imported
                    .insert(last.rename.to_string(), then(&last.ident));
            }
            UseTree::Glob(_) => self.spelled_out.push(start.to_vec()),
        }
    }
}

impl Visit<'_> for Names {
    fn visit_item(&mut self, item: &Item) {
        match item {
            Item::Use(import) => self.add(&import.tree, &[]),
            Item::Mod(module) if is_for_tests(&module.attrs) => {}
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        // A lone name is a variable, or is imported already.
        if path.segments.len() > 1 {
            self.spelled_out.push(
                path.segments
                    .iter()
                    .map(|segment| segment.ident.to_string())
                    .collect(),
            );
        }
        visit::visit_path(self, path);
    }
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|attribute| {
        attribute.path().is_ident("cfg")
            && attribute
                .parse_args::<syn::Ident>()
                .is_ok_and(|condition| condition == "test")
    })
}
