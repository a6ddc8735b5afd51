//! Plans a module's callers against the code that is about to be released.

use serde::Serialize;

use super::Request;
use crate::gate::Scratch;
use crate::gate::terraform::Run;
use crate::interface::plan::Summary;
use crate::model::{ChangeSet, Diagnostic, Error, Files, RelPath, Result};
use crate::ops::diff::Code;
use crate::ops::{Project, plan};
use crate::stacks::terraform::{self, Folder, short_name};
use crate::sys::fs::AtPath;
use crate::sys::repo;
use crate::workspace::Disk;

/// Where the candidate stands in a consumer's scratch copy.
const CANDIDATE: &str = "vend-candidate";

#[derive(Clone, Serialize)]
pub struct Consumer {
    pub root: String,
    pub plan: Summary,
}

pub fn plan(project: &Project<'_>, request: &Request, code: &Code) -> Result<Vec<Consumer>> {
    let own_name = project
        .env
        .root
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned();
    let name = if request.dir.is_root() {
        own_name.as_str()
    } else {
        request.dir.name()
    };
    let runner = plan::runner(project, plan::DEFAULT_TIMEOUT);
    let mut consumers = Vec::new();
    for given in &request.consumers {
        let dir = given.canonicalize().at("read", given)?;
        let top = repo::top(&dir).unwrap_or_else(|| dir.clone());
        let (disk, start, before) = (
            Disk::new(&top),
            RelPath::between(&top, &dir),
            consumers.len(),
        );
        let roots = terraform::folders(&disk, &[])?.into_iter().filter(|root| {
            root.is_within(&start) && (*root == start || terraform::may_be_root(root))
        });
        for root in
            roots.chain((!terraform::folders(&disk, &[])?.contains(&start)).then(|| start.clone()))
        {
            let folder = Folder::read(&disk, &root)?;
            let is_it = |called: &str| {
                called == name || (request.dir.is_root() && name.ends_with(&format!("-{called}")))
            };
            let mut changes = ChangeSet::default();
            let calls = folder
                .calls
                .iter()
                .filter(|call| is_it(short_name(&call.address)));
            let mut attributes: Vec<_> = calls
                .flat_map(|call| call.written.iter().enumerate())
                .collect();
            attributes.sort_by_key(|(_, (_, span))| std::cmp::Reverse(span.start));
            let candidate = RelPath::new(CANDIDATE).join(request.dir.as_str());
            for (index, (file, span)) in attributes {
                let mut text = changes.over(&disk).text(file)?.unwrap_or_default();
                let path = format!(
                    "\"{}{}\"",
                    if root.is_root() { "./" } else { "" },
                    candidate.seen_from(&root)
                );
                let start = if index == 0 {
                    span.start
                } else {
                    text[..span.start].rfind("version").unwrap_or(span.start)
                };
                text.replace_range(start..span.end, if index == 0 { &path } else { "" });
                changes.write(&disk, file, &text)?;
            }
            if changes.is_empty() {
                continue;
            }
            let scratch = Scratch::of(&changes.over(&disk))?;
            // The module may call its neighbours by relative paths.
            let neighbours = project
                .files()
                .walk(&RelPath::root(), &|dir| !dir.name().starts_with('.'))?
                .into_iter()
                .filter(crate::interface::is_terraform_file);
            for file in neighbours {
                project
                    .files()
                    .read(&file)?
                    .map(|content| {
                        scratch.write(&RelPath::new(CANDIDATE).join(file.as_str()), &content.bytes)
                    })
                    .transpose()?;
            }
            code.0.iter().try_for_each(|(file, content)| {
                scratch.write(&candidate.join(file.as_str()), &content.bytes)
            })?;
            let shown = root
                .seen_from(&start)
                .under(given)
                .display()
                .to_string()
                .trim_end_matches('/')
                .to_owned();
            let mut run = Run::new(&runner, &scratch, &root)?;
            run.is_terragrunt = folder.is_terragrunt;
            let workspace = plan::workspace_of(&disk, &root)?;
            let plan = project
                .observer
                .during(&format!("Planning {shown}"), || {
                    run.plan(workspace.as_deref())
                })?
                .unwrap_or_default();
            if plan.only_creates() {
                project.observer.notice(
                    Diagnostic::warning(format!(
                        "the plan of {shown} only creates, as if it had no state"
                    ))
                    .hint("check its backend: this plan proves nothing"),
                );
            }
            consumers.push(Consumer { root: shown, plan });
        }
        Error::unless_empty((consumers.len() == before).then(|| {
            Diagnostic::error(format!("nothing in {} calls `{name}`", given.display()))
                .hint("name a root or a checkout that does")
        }))?;
    }
    Ok(consumers)
}
