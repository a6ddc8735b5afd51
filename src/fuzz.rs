//! What must hold for any input to the parsers written here. The fuzzer tries them, and a test
//! repeats its findings.
//!
//! An input is a subject's name on the first line, and its text after it.

use crate::history::receipt::{self, ReceiptFile};
use crate::history::{Records, handwritten};
use crate::interface::{Module, Surface, change};
use crate::manifest::lock::{Conflicts, LOCK_FILE, Lock};
use crate::model::constraint::{Constrained, Range, Requirement};
use crate::model::files::{ConflictSides, MemoryFiles};
use crate::model::secret::without_secrets;
use crate::model::settings::StageNames;
use crate::model::source::Origin;
use crate::model::text::decode;
use crate::model::version::Number;
use crate::model::{Content, Files, RelPath, Source, Version};
use crate::stacks::terraform;
use crate::syntax::glob::Glob;
use crate::syntax::hcl::evaluate::evaluate_block;
use crate::syntax::template::{self, MissingKey};
use crate::syntax::yaml::{Node, edit};
use crate::vendoring::patches::file as patch_file;

/// Like [`check`], for raw bytes. Input that is not UTF-8 is skipped, since the parsers only ever
/// get text.
pub fn check_bytes(input: &[u8]) {
    if let Ok(text) = decode(&RelPath::root(), input) {
        check(text);
    }
}

/// Runs one fuzz input through the parser that its first line names, and panics if an invariant
/// breaks.
pub fn check(input: &str) {
    let (subject, text) = input.split_once('\n').unwrap_or_default();
    match subject {
        "source" => source(text),
        "version" => version(text),
        "yaml" => yaml(text),
        "hcl" => with_file("main.tf", text, module),
        "json" => with_file("main.tf.json", text, module),
        "lock" => with_file(LOCK_FILE, text, lock),
        "locals" => with_file("main.tf", text, locals),
        "receipts" => receipts(text),
        "patch" => patch(text),
        "history" => with_file(".vend/history/a/b.jsonl", text, |files| {
            drop(Records::load(files, &StageNames::default()));
        }),
        "page" => drop((
            handwritten::parse(&RelPath::root(), text),
            ConflictSides::of(text),
        )),
        "glob" => drop(Glob::new(text).map(|glob| glob.matches(text))),
        "template" => drop(template::render(
            &template::with_default_delimiters(text, "<%", "%>"),
            &Node::empty_map(),
            MissingKey::Ignore,
        )),
        _ => {}
    }
}

fn with_file(name: &str, text: &str, check: fn(&dyn Files)) {
    check(&one_file(name, text));
}

fn one_file(name: &str, text: &str) -> MemoryFiles {
    MemoryFiles::from_iter([(RelPath::new(name), Content::plain(text))])
}

fn source(text: &str) {
    drop(without_secrets(text));
    let Ok(source) = Source::parse(text) else {
        return;
    };
    assert!(!source.subdir.is_outside());
    if let Origin::Git { remote, reference } = &source.origin {
        let mut arguments = reference.iter().chain([&remote.url]);
        assert!(
            arguments.all(|word| !word.starts_with('-') && !word.contains(char::is_control)),
            "{source:?}"
        );
    }
}

fn version(text: &str) {
    let (range, version) = text.split_once('\n').unwrap_or((text, text));
    if let Ok(version) = Version::checked(version) {
        assert_eq!(RelPath::new(version.as_str()).as_str(), version.as_str());
        let spelled = Node::parse(&RelPath::root(), &edit::spell(version.as_str()));
        assert!(spelled.is_ok_and(|node| node.as_str() == Some(version.as_str())));
    }
    let Some(number) = Number::parse(version) else {
        return;
    };
    assert!(number.compare(&number).is_eq());
    let _ = Range::parse(range).map(|range| range.admits(&number));
    for requirement in [Constrained::Module, Constrained::Provider]
        .map(|subject| Requirement::parse(range, subject))
        .iter()
        .flatten()
    {
        let _ = (requirement.admits(&number), requirement.has_upper_bound());
        assert_eq!(requirement.major_lost_in(requirement), None);
    }
}

/// Checks that a YAML edit sets its value, and that repeating the edit changes nothing.
fn yaml(text: &str) {
    let file = RelPath::root();
    for path in [&["a"][..], &["a", "b"], &["a", "0", "b"]] {
        if let Ok(edited) = edit::set(&file, text, path, "vpc/2") {
            assert!(edited.contains("vpc/2"));
            assert!(
                edit::set(&file, &edited, path, "vpc/2")
                    .ok()
                    .is_none_or(|again| again == edited),
                "{edited:?}"
            );
        }
    }
}

/// Checks that each pin's span lies within one string, so that replacing the pin cannot change
/// other code.
fn module(files: &dyn Files) {
    let root = RelPath::root();
    let Ok(module) = Module::read(files, &root) else {
        return;
    };
    drop(
        module
            .backend()
            .map(|backend| backend.state(&root, "default")),
    );
    for call in terraform::calls_in(files, &module).unwrap_or_default() {
        let text = files
            .text(&call.site.file)
            .ok()
            .flatten()
            .unwrap_or_default();
        if let Some(span) = call.site.span.clone() {
            let written = &text[span];
            assert!(!written.contains(['"', '\n']), "{written:?}");
        }
    }
    if let Ok(surface) = Surface::read(files, &root) {
        drop(change::compare(&surface, &surface));
    }
}

/// Every local can be evaluated within the module's budget, and gives the same value each time.
fn locals(files: &dyn Files) {
    let Ok(module) = Module::read(files, &RelPath::root()) else {
        return;
    };
    let values = || {
        let scope = module.scope();
        Vec::from_iter(
            module
                .blocks("locals")
                .map(|(_, locals)| evaluate_block(locals, &scope).to_string()),
        )
    };
    assert_eq!(values(), values());
}

/// Receipts that can be read are written as lines that give the same receipts.
fn receipts(text: &str) {
    let read = |text: &str| ReceiptFile::parse(&RelPath::root(), text.as_bytes()).receipts;
    let receipts = read(text);
    let lines: Vec<String> = receipt::lines(&receipts)
        .into_iter()
        .map(|(_, line)| line)
        .collect();
    assert_eq!(read(&lines.join("\n")), receipts);
}

/// A patch that applies writes nothing outside the version's folder.
fn patch(text: &str) {
    let before = one_file("main.tf", "a\nb\nc\n");
    for after in [
        patch_file::apply(text, &before),
        patch_file::apply_again(text, &before),
    ]
    .iter()
    .flatten()
    {
        assert!(after.0.keys().all(|file| !file.is_outside()));
    }
}

/// A lock that opens names nothing outside its folders, and prints as one that opens the same.
fn lock(files: &dyn Files) {
    let Ok(lock) = Lock::load(files, Conflicts::KeepBoth) else {
        return;
    };
    assert!(
        lock.targets
            .values()
            .flat_map(|entry| entry.files.keys())
            .all(|name| !name.is_outside())
    );
    let printed = one_file(LOCK_FILE, &lock.print().unwrap_or_default());
    assert!(
        Lock::load(&printed, Conflicts::Refuse).is_ok_and(|again| again.targets == lock.targets)
    );
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_seeds_and_past_findings_hold() {
        let inputs = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fuzz")).unwrap();
        let checked =
            inputs.map(|entry| super::check_bytes(&std::fs::read(entry.unwrap().path()).unwrap()));
        assert!(checked.count() >= 10);
    }
}
