//! Finds code that would behave differently in a copy of its folder: code that reads files which the copy
//! would lack, and resources that hold the folder's own path.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;

use crate::interface::{LoadedModule, Module, is_terraform_file};
use crate::model::files::IgnoreRules;
use crate::model::generated::is_generated;
use crate::model::text::list;
use crate::model::{Diagnostic, Files, Location, RelPath, Result};
use crate::syntax::hcl::{Block, Expr};

/// Matches a literal path that follows `${path.module}`, or that is among the first arguments of a
/// function that reads files.
static PATH: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(
        r#"\$\{path\.module\}/([^"$*\s]*)(.?)|file\w*\(\s*(?:path\.module\s*,\s*)?"([^"$*]+)(.)"#,
    )
    .ok()
});

/// The start of a call of a function that gives a file's content or names, and not its path.
static READING_CALL: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"\b(?:templatefile|file\w*)\(").ok());

static NAME: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"\b(?:path\.module|(?:local|var)\.[\w-]+)").ok());

/// The resources whose `filename` is a file that Terraform writes.
const WRITERS: [&str; 2] = ["local_file", "local_sensitive_file"];

/// Every argument of a block and of the blocks in it, apart from the `skipped` kinds of block.
fn arguments<'b>(block: &'b Block, skipped: &[&str]) -> Vec<&'b (String, Expr)> {
    let inner = block
        .blocks
        .iter()
        .filter(|inner| !skipped.contains(&inner.kind.as_str()));
    block
        .attributes
        .iter()
        .chain(inner.flat_map(|inner| arguments(inner, skipped)))
        .collect()
}

fn place_of(value: &Expr) -> Location {
    Location::line(&value.file.path, value.line)
}

fn mentions(files: &dyn Files, dir: &RelPath, words: &[&str]) -> Result<bool> {
    let has_one = |file: &RelPath| {
        files
            .text(file)
            .ok()
            .flatten()
            .is_some_and(|text| words.iter().any(|word| text.contains(word)))
    };
    Ok(files
        .walk(dir, &|_| false)?
        .iter()
        .any(|file| is_terraform_file(file) && has_one(file)))
}

/// The files and folders that a module's code reads, each with the place that names it. A path that the
/// code itself writes, such as an archive's `output_path`, is left out.
fn paths_read(files: &dyn Files, dir: &RelPath) -> Result<BTreeMap<RelPath, Location>> {
    let mut read = BTreeMap::new();
    let mut written = BTreeSet::new();
    for block in Module::read_leniently(files, dir)?
        .files
        .iter()
        .flat_map(|(_, file)| &file.blocks)
    {
        for (name, value) in arguments(block, &[]) {
            for found in PATH
                .iter()
                .flat_map(|pattern| pattern.captures_iter(value.source()))
            {
                let [path, next] = [[1, 3], [2, 4]].map(|[one, other]| {
                    found
                        .get(one)
                        .or(found.get(other))
                        .map_or("", |part| part.as_str())
                });
                // Of `files/${var.name}.tpl`, only the folder is known.
                let path = if ["$", "*"].contains(&next) {
                    path.rsplit_once('/').map_or("", |(folder, _)| folder)
                } else {
                    path
                };
                let is_relative_to_root =
                    found.get(3).is_some() && !found[0].contains("path.module");
                if name == "output_path" || (name == "filename" && WRITERS.contains(&block.label()))
                {
                    written.insert(dir.join(path));
                } else if !is_relative_to_root || !RelPath::new(path).is_outside() {
                    read.entry(dir.join(path))
                        .or_insert_with(|| place_of(value));
                }
            }
        }
    }
    read.retain(|path, _| path != dir && !written.contains(path));
    Ok(read)
}

/// The paths outside `package` that the module in `dir` reads, each with the place that names it.
pub fn paths_outside(
    files: &dyn Files,
    dir: &RelPath,
    package: &RelPath,
) -> Result<BTreeMap<RelPath, Location>> {
    let mut paths = if mentions(files, dir, &["../"])? {
        paths_read(files, dir)?
    } else {
        BTreeMap::new()
    };
    paths.retain(|path, _| !path.is_within(package));
    Ok(paths)
}

/// Says so if the module in `dir` reads a file outside `package`, which a copy of the package would not reach.
pub fn read_outside(
    files: &dyn Files,
    dir: &RelPath,
    package: &RelPath,
) -> Result<Option<Diagnostic>> {
    Ok(paths_outside(files, dir, package)?
        .pop_first()
        .map(|(path, place)| {
            Diagnostic::error(format!(
                "the code reads {path}, which a copy of {package} would not reach"
            ))
            .at(place)
            .hint(format!(
                "move what it reads into {package}, or pass the content in as a variable"
            ))
        }))
}

/// One problem for each path in `package` that the module in `dir` depends on, and that a copy would lack
/// because git ignores it. `is_copied` tells the files that the copy gets all the same.
pub fn ignored_reads(
    git: &dyn IgnoreRules,
    files: &dyn Files,
    dir: &RelPath,
    package: &RelPath,
    is_copied: &dyn Fn(&RelPath) -> bool,
) -> Result<Vec<Diagnostic>> {
    let code: Vec<RelPath> = files
        .walk(dir, &|_| false)?
        .into_iter()
        .filter(is_terraform_file)
        .collect();
    let mut needed: Vec<(RelPath, Location, Vec<RelPath>)> = Vec::new();
    for file in &code {
        needed.push((file.clone(), file.into(), vec![file.clone()]));
    }
    if mentions(files, dir, &["path.module", "file"])? {
        // Where git ignores the whole folder, it also ignores every path that is not there.
        let is_committed = git.ignored(&code)?.len() < code.len();
        for (path, place) in paths_read(files, dir)?
            .into_iter()
            .filter(|(path, _)| path.is_within(package))
        {
            let below = match files.kind(&path) {
                // A build that has not run here may make it, as a file or as a folder.
                None if is_committed => vec![path.clone(), path.join("any")],
                _ if files.is_file(&path) => vec![path.clone()],
                _ => files.walk(&path, &|below| !is_generated(below.name()))?,
            };
            needed.push((path, place, below));
        }
    }
    let left_out = needed
        .iter()
        .flat_map(|(.., below)| below)
        .filter(|file| !is_copied(file) && !is_generated(file.name()));
    let ignored: BTreeSet<RelPath> = git
        .ignored(&Vec::from_iter(left_out.cloned()))?
        .into_iter()
        .collect();
    let mut problems = Vec::new();
    for (path, place, mut below) in needed {
        below.retain(|file| ignored.contains(file));
        if !below.is_empty() {
            below.retain(|file| *file != path && files.is_file(file));
            problems.push(
                Diagnostic::error(format!(
                    "Terraform reads {path}, and a copy would lack what git ignores there"
                ))
                .at(place)
                .details((!below.is_empty()).then(|| format!("ignored: {}", list(below))))
                .hint(
                    "commit those files, or keep them outside the folder and pass their path in \
                     as a variable",
                ),
            );
        }
    }
    Ok(problems)
}

/// The resource arguments that hold `path.module` itself, in those of `modules` whose path `changes`.
/// Terraform sees a new value there, and may replace the resource.
///
/// The path is followed through local values, and through the variables of local calls. Data sources,
/// provisioners and functions that read a file do not put the path into the state, so they are left out.
pub fn path_arguments(
    files: &dyn Files,
    modules: &[LoadedModule],
    changes: &dyn Fn(&RelPath) -> bool,
) -> Result<Vec<Diagnostic>> {
    let mut passed: BTreeMap<RelPath, BTreeSet<String>> = BTreeMap::new();
    let mut problems = BTreeSet::new();
    let mut pending: Vec<&LoadedModule> = modules.iter().collect();
    while let Some(loaded) = pending.pop() {
        let mut holders = passed.get(&loaded.dir).cloned().unwrap_or_default();
        if changes(&loaded.dir) && mentions(files, &loaded.dir, &["path.module"])? {
            holders.insert("path.module".to_owned());
        }
        if holders.is_empty() {
            continue;
        }
        let module = Module::read_leniently(files, &loaded.dir)?;
        let mut locals: Vec<_> = module
            .blocks("locals")
            .flat_map(|(_, block)| &block.attributes)
            .map(|(name, value)| (name, names_held(value)))
            .collect();
        while let Some(at) = locals
            .iter()
            .position(|(_, names)| !names.is_disjoint(&holders))
        {
            holders.insert(format!("local.{}", locals.swap_remove(at).0));
        }
        let holds = |(_, value): &&(String, Expr)| !names_held(value).is_disjoint(&holders);
        for block in module.merged("module") {
            if let Some((_, callee)) = loaded
                .local_calls()
                .find(|(call, _)| call.name == block.label())
            {
                let variables = passed.entry(callee.clone()).or_default();
                let known = variables.len();
                variables.extend(
                    block
                        .attributes
                        .iter()
                        .filter(holds)
                        .map(|(name, _)| format!("var.{name}")),
                );
                // The called module is looked at again, since it may have been looked at before this caller.
                pending.extend(
                    modules
                        .iter()
                        .find(|module| module.dir == *callee && variables.len() > known),
                );
            }
        }
        for block in module.merged("resource") {
            let unwatched = block
                .blocks("lifecycle")
                .find_map(|lifecycle| lifecycle.attribute("ignore_changes"));
            let is_watched = |(name, _): &&(String, Expr)| {
                unwatched.is_none_or(|list| {
                    list.source() != "all" && list.items().iter().all(|item| item.source() != name)
                })
            };
            for (name, value) in arguments(&block, &["provisioner", "connection", "lifecycle"])
                .into_iter()
                .filter(holds)
                .filter(is_watched)
            {
                problems.insert(
                    Diagnostic::error(format!(
                        "`{name}` of {} holds the module's path, so a plan may replace the \
                         resource when that path changes",
                        block.labels.join(".")
                    ))
                    .at(place_of(value))
                    .hint(
                        "use the file's content instead, as with `filesha256(...)`, or list the \
                         argument under `ignore_changes`",
                    ),
                );
            }
        }
    }
    Ok(Vec::from_iter(problems))
}

/// The names whose values may end up in an expression's value.
fn names_held(value: &Expr) -> BTreeSet<String> {
    let mut rest = value.source();
    let mut outside = String::new();
    while let Some(call) = READING_CALL.as_ref().and_then(|pattern| pattern.find(rest)) {
        outside += &rest[..call.start()];
        let mut depth = 1;
        let length = rest[call.end()..].find(|c| {
            depth += i32::from(c == '(') - i32::from(c == ')');
            depth == 0
        });
        rest = length.map_or("", |length| &rest[call.end() + length..]);
    }
    outside += rest;
    NAME.iter()
        .flat_map(|pattern| pattern.find_iter(&outside))
        .map(|name| name.as_str().to_owned())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::interface::load_tree;
    use crate::model::Content;
    use crate::model::files::MemoryFiles;

    fn files(main: &str) -> MemoryFiles {
        let inner = "resource \"a\" \"inner\" {\n  x = var.script\n}\n";
        [("m/main.tf", main), ("m/inner/main.tf", inner)]
            .into_iter()
            .map(|(name, text)| (RelPath::new(name), Content::plain(text)))
            .collect()
    }

    #[test]
    fn only_a_path_that_reaches_the_state_is_named() {
        let resource = |body: &str| format!("resource \"a\" \"b\" {{\n{body}\n}}\n");
        #[rustfmt::skip]
        let rows = [
            (resource("x = \"${path.module}/a.sh\""), 1),
            (resource("inner {\nx = [for a in var.b : abspath(path.module)]\n}"), 1),
            (resource("x = \"${file(\"${path.module}/a\")} ${path.module}\""), 1),
            (resource("x = local.b") + "locals {\nb = local.a\na = path.module\n}\n", 1),
            ("module \"i\" {\nsource = \"./inner\"\nscript = path.module\n}\n".to_owned(), 1),
            (resource("x = filesha256(join(\"/\", [path.module, \"a\"]))"), 0),
            (resource("x = templatefile(local.a, {})") + "locals {\na = path.module\n}\n", 0),
            (resource("provisioner \"local-exec\" {\ncommand = path.module\n}"), 0),
            (resource("x = path.module\nlifecycle {\nignore_changes = [x]\n}"), 0),
            ("data \"a\" \"b\" {\nx = path.module\n}\n".to_owned(), 0),
        ];
        for (main, expected) in rows {
            let files = files(&main);
            let modules = load_tree(&files, [RelPath::new("m")], &|_, _, _| true).unwrap();
            assert_eq!(
                path_arguments(&files, &modules, &|_| true).unwrap().len(),
                expected,
                "{main}"
            );
            assert_eq!(
                path_arguments(&files, &modules, &|_| false).unwrap().len(),
                0
            );
        }
    }

    #[test]
    fn a_read_counts_as_outside_only_through_the_modules_own_path() {
        let dir = RelPath::new("m");
        for (value, expected) in [
            ("file(\"${path.module}/../a.tpl\")", true),
            ("fileset(path.module, \"../a/*\")", true),
            ("file(\"${path.module}/a/../${var.b}\")", false),
            ("file(\"../a.tpl\") # path.module", false),
        ] {
            let files = files(&format!("locals {{\n  a = {value}\n}}\n"));
            assert_eq!(
                read_outside(&files, &dir, &dir).unwrap().is_some(),
                expected,
                "{value}"
            );
        }
    }
}
