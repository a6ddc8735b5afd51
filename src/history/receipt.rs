//! Receipts, in which a pipeline says what it applied, and the format of the files that hold them.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use jiff::Timestamp;
use percent_encoding::percent_decode_str;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use crate::model::address::module_name;
use crate::model::text::printable;
use crate::model::text::shell_word;
use crate::model::{ComponentId, Diagnostic, InstanceId, InstanceKind, Location, RelPath, Version};

pub const BRANCH: &str = "vend-applied";
/// The git command that gets the receipts. It works in a clone of one branch too.
pub fn fetch_command(remote: Option<&str>) -> String {
    let remote = shell_word(remote.unwrap_or("origin"));
    format!("git fetch {remote} {BRANCH}:refs/remotes/{remote}/{BRANCH}")
}
const FORMAT: u32 = 1;
const NOT_IN_A_NAME: &AsciiSet = &CONTROLS
    .add(b'/')
    .add(b'\\')
    .add(b'%')
    .add(b':')
    .add(b'.')
    .add(b'~');

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RunResult {
    Success,
    Failure,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ReceiptSource {
    Apply,
    /// The receipt comes from a plan that saw a real state and had no changes.
    Plan,
    /// The receipt comes from a commit's status on the forge.
    Forge,
}

/// One run of a pipeline, which may apply several instances.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub time: Timestamp,
    pub commit: String,
    pub result: RunResult,
    pub source: ReceiptSource,
    pub author: String,
    pub url: Option<String>,
    /// The reason that `vend ready --hotfix` was given before the apply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hotfix: Option<String>,
    /// When the run's commit was made. A shallow clone that lacks the commit uses this to order it.
    #[serde(skip)]
    pub committed: Option<Timestamp>,
}

/// Says that one run applied one instance at one version, or failed to.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Receipt {
    #[serde(flatten)]
    pub id: InstanceId,
    pub component: ComponentId,
    pub version: Version,
    /// Identifies the code that was applied: the digest of a version folder's files, or the commit
    /// or digest of a remote version.
    pub digest: Option<String>,
    #[serde(flatten)]
    pub run: Arc<Run>,
}

impl Receipt {
    pub fn is_success(&self) -> bool {
        self.run.result == RunResult::Success
    }

    /// Whether the receipt's name for its component may mean `component`.
    ///
    /// `vend applied` reads only the root that it records. It writes `vpc` although the project as a whole may
    /// call that module `acme/vpc/aws`, to tell it from another team's `vpc`.
    pub fn may_be_of(&self, component: &ComponentId) -> bool {
        let own = self.component.as_str();
        own == component.as_str()
            || (!own.contains('/')
                && component
                    .as_str()
                    .rsplit('/')
                    .take(2)
                    .any(|word| module_name(word) == module_name(own)))
    }

    /// Whether this receipt says the same as `other`, apart from who ran the apply and when.
    pub fn repeats(&self, other: &Self) -> bool {
        self.version == other.version
            && (self.digest == other.digest || self.run.source == ReceiptSource::Forge)
            && self.run.commit == other.run.commit
            && self.run.result == other.run.result
    }
}

/// One line of a file: one run in one stack.
#[derive(Serialize, Deserialize)]
struct ReceiptLine {
    format: u32,
    time: Timestamp,
    result: RunResult,
    source: ReceiptSource,
    commit: String,
    author: String,
    url: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    hotfix: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    committed: Option<Timestamp>,
    stack: Arc<str>,
    instances: Vec<LineInstance>,
}

#[derive(Serialize, Deserialize)]
struct LineInstance {
    #[serde(rename = "type")]
    kind: InstanceKind,
    instance: Arc<str>,
    component: ComponentId,
    version: Version,
    digest: Option<String>,
}

/// The only field that a line of any format is sure to have. It is read to tell a newer format from
/// a damaged line.
#[derive(Deserialize)]
struct Header {
    format: u32,
}

/// The folder of a project's receipts on the branch. `project` is its root in the repository.
pub fn folder(project: &RelPath) -> RelPath {
    project.join("receipts")
}

pub fn file_name(stack: &str) -> String {
    format!("{}.jsonl", utf8_percent_encode(stack, NOT_IN_A_NAME))
}

/// The stack whose receipts a file holds. This undoes [`file_name`].
pub fn stack_of(file: &str) -> String {
    printable(&Vec::from_iter(percent_decode_str(
        file.strip_suffix(".jsonl").unwrap_or(file),
    )))
}

/// Formats receipts as lines, each with the name of the file that it belongs in.
pub fn lines(receipts: &[Receipt]) -> Vec<(String, String)> {
    let mut lines = Vec::new();
    for of_run in receipts.chunk_by(|a, b| a.id.stack == b.id.stack && a.run == b.run) {
        let Run {
            time,
            commit,
            result,
            source,
            author,
            url,
            hotfix,
            committed,
        } = Run::clone(&of_run[0].run);
        let stack = of_run[0].id.stack.clone();
        let file = file_name(&stack);
        let instances = of_run.iter().map(|receipt| LineInstance {
            kind: receipt.id.kind.clone(),
            instance: receipt.id.name.clone(),
            component: receipt.component.clone(),
            version: receipt.version.clone(),
            digest: receipt.digest.clone(),
        });
        let line = ReceiptLine {
            format: FORMAT,
            time,
            result,
            source,
            commit,
            author,
            url,
            hotfix,
            committed,
            stack,
            instances: instances.collect(),
        };
        lines.push((file, serde_json::to_string(&line).unwrap_or_default()));
    }
    lines
}

/// Whether a line is a receipt, of this format or a newer one.
pub fn is_line(line: &[u8]) -> bool {
    parse(line).is_ok()
        || serde_json::from_slice(line).is_ok_and(|Header { format }| format > FORMAT)
}

/// The receipts of one line, or why it cannot be read.
fn parse(line: &[u8]) -> Result<Vec<Receipt>, Diagnostic> {
    let newer = |format: u32| {
        Diagnostic::error(format!(
            "a receipt on {BRANCH} has format {format}, which is newer than this vend"
        ))
        .hint("upgrade vend")
    };
    let ReceiptLine {
        format,
        time,
        result,
        source,
        commit,
        author,
        url,
        hotfix,
        committed,
        stack,
        instances,
    } = serde_json::from_slice(line).map_err(|error| match serde_json::from_slice(line) {
        Ok(Header { format }) if format > FORMAT => newer(format),
        _ => Diagnostic::error(format!("a receipt on {BRANCH} is damaged"))
            .detail(error.to_string())
            .hint("take that line out, in a commit on that branch"),
    })?;
    if format > FORMAT {
        return Err(newer(format));
    }
    let run = Arc::new(Run {
        time,
        commit,
        result,
        source,
        author,
        url,
        hotfix,
        committed,
    });
    let receipt = |part: LineInstance| Receipt {
        id: InstanceId {
            stack: stack.clone(),
            kind: part.kind,
            name: part.instance,
        },
        component: part.component,
        version: part.version,
        digest: part.digest,
        run: run.clone(),
    };
    Ok(instances.into_iter().map(receipt).collect())
}

/// The receipts of one stack, by the name of their instance and oldest first.
type OfStack = HashMap<Arc<str>, Vec<Arc<Receipt>>>;

#[derive(Default)]
pub struct ReceiptFile {
    pub receipts: Vec<Receipt>,
    pub unreadable: Vec<Diagnostic>,
}

impl ReceiptFile {
    pub fn parse(path: &RelPath, bytes: &[u8]) -> Self {
        let mut file = Self::default();
        for (line, number) in bytes
            .split(|byte| *byte == b'\n')
            .zip(1..)
            .filter(|(line, _)| !line.trim_ascii().is_empty())
        {
            match parse(line) {
                Ok(receipts) => file.receipts.extend(receipts),
                Err(problem) => file
                    .unreadable
                    .push(problem.at(Location::line(path, number))),
            }
        }
        file
    }
}

#[derive(Default)]
pub struct Receipts {
    by_stack: HashMap<Arc<str>, OfStack>,
    /// The errors for lines that could not be read. If there are any, some receipts may be missing.
    pub unreadable: Vec<Diagnostic>,
}

impl Receipts {
    /// Whether this very run is known already, as when a forge's status is read a second time.
    pub fn has_read(&self, new: &Receipt) -> bool {
        self.of(&new.id)
            .any(|old| old.run.time == new.run.time && new.repeats(old))
    }

    /// Whether a receipt only repeats the latest receipt of its instance.
    pub fn ends_with(&self, new: &Receipt) -> bool {
        self.of(&new.id)
            .next_back()
            .is_some_and(|latest| new.repeats(latest))
    }
    pub fn add(&mut self, file: ReceiptFile) {
        self.unreadable.extend(file.unreadable);
        for receipt in file.receipts {
            let known = self
                .by_stack
                .entry(receipt.id.stack.clone())
                .or_default()
                .entry(receipt.id.name.clone())
                .or_default();
            let at = known.partition_point(|earlier| earlier.run.time <= receipt.run.time);
            known.insert(at, Arc::new(receipt));
        }
    }

    pub fn joined(mut self, other: Self) -> Self {
        self.unreadable.extend(other.unreadable);
        for (stack, theirs) in other.by_stack {
            match self.by_stack.entry(stack) {
                Entry::Vacant(place) => {
                    place.insert(theirs);
                }
                Entry::Occupied(_) => {
                    let receipts = theirs
                        .into_values()
                        .flatten()
                        .map(Arc::unwrap_or_clone)
                        .collect();
                    self.add(ReceiptFile {
                        receipts,
                        unreadable: Vec::new(),
                    });
                }
            }
        }
        self
    }

    pub fn is_empty(&self) -> bool {
        self.by_stack.is_empty()
    }

    /// An instance's receipts, oldest first.
    pub fn of<'a>(
        &'a self,
        id: &'a InstanceId,
    ) -> impl DoubleEndedIterator<Item = &'a Arc<Receipt>> {
        let named = self
            .by_stack
            .get(&id.stack)
            .and_then(|stack| stack.get(&id.name));
        named
            .into_iter()
            .flatten()
            .filter(|receipt| receipt.id.kind == id.kind)
    }

    /// The last successful run of a stack, whichever instances it was for.
    pub fn last_success_in(&self, stack: &str) -> Option<&Receipt> {
        self.last_in(stack, Receipt::is_success)
    }

    /// Returns the stack's newest receipt for which `counts` is true, whichever instance it is for.
    pub fn last_in(&self, stack: &str, counts: fn(&Receipt) -> bool) -> Option<&Receipt> {
        self.by_stack
            .get(stack)?
            .values()
            .flatten()
            .map(AsRef::as_ref)
            .filter(|receipt| counts(receipt))
            .max_by_key(|receipt| receipt.run.time)
    }

    pub fn all(&self) -> impl Iterator<Item = &Receipt> {
        self.by_stack
            .values()
            .flat_map(HashMap::values)
            .flatten()
            .map(AsRef::as_ref)
    }
}
