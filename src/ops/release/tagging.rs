//! Signs a release's tag, and pushes it.

use super::Assessment;
use crate::git::Repo;
use crate::model::{Diagnostic, Result};
use crate::project::Project;
use crate::sys::fs::ScratchDir;

/// Marks a tag from its signing to its push. A tag made by hand, or withdrawn from origin, has no
/// such mark.
fn unpushed_mark(tag: &str) -> String {
    format!("refs/vend/unpushed/{tag}")
}

/// Whether the tag is on this commit, and is the very tag that an earlier run set out to push.
pub(super) fn awaits_push(repo: &Repo, tag: &str) -> Result<bool> {
    let full = format!("refs/tags/{tag}");
    let marked = repo.resolve(&unpushed_mark(tag))?;
    Ok(marked.is_some()
        && marked == repo.resolve(&full)?
        && repo.find_commit(&full)? == repo.head()?)
}

pub fn tag(project: &Project<'_>, release: &Assessment, push: bool) -> Result<()> {
    let repo = project.require_repo("a release")?;
    let full = format!("refs/tags/{}", release.tag);
    let mark = push.then(|| unpushed_mark(&release.tag));
    if !release.awaits_push {
        sign(repo, release, &full, mark.as_deref())?;
    }
    let Some(mark) = mark else { return Ok(()) };
    if let Err(error) = repo.remote()?.push(&format!("{full}:{full}"), &[]) {
        return Err(error.map(|problem| {
            problem.detail(format!("{} is signed, and waits for its push", release.tag))
        }));
    }
    repo.run(&["update-ref", "-d", &mark])?;
    Ok(())
}

/// Signs in a copy and names the tag here last, so that a tag is never made only to be deleted.
fn sign(repo: &Repo, release: &Assessment, full: &str, mark: Option<&str>) -> Result<()> {
    let scratch = ScratchDir::new()?;
    let copy = scratch.path().to_string_lossy();
    let head = repo.run(&["rev-parse", "HEAD"])?;
    let config = repo.run(&[
        "rev-parse",
        "--path-format=absolute",
        "--git-path",
        "config",
    ])?;
    let top = repo.run(&["rev-parse", "--show-toplevel"])?;
    repo.run(&["clone", "--quiet", "--bare", "--shared", &top, &copy])?;
    let include = format!("include.path={config}");
    let in_copy = |arguments: &[&str], input: &str| {
        let arguments = [&["-c", &include, "--git-dir", &copy], arguments].concat();
        repo.run_with_input(&arguments, input.as_bytes())
            .map_err(|error| error.map(cannot_sign))
    };
    in_copy(
        &[
            "tag",
            "--sign",
            "--cleanup=verbatim",
            "--file=-",
            &release.tag,
            &head,
        ],
        &release.notes(),
    )?;
    in_copy(&["verify-tag", full], "")?;

    let named = format!("{full}:{full}");
    let marked = mark.map(|mark| format!("+{full}:{mark}"));
    let mut fetch = vec![
        "fetch",
        "--quiet",
        "--atomic",
        "--no-tags",
        "--no-write-fetch-head",
        &copy,
        &named,
    ];
    fetch.extend(marked.as_deref());
    repo.run(&fetch)?;
    Ok(())
}

fn cannot_sign(failure: Diagnostic) -> Diagnostic {
    Diagnostic::error("the tag cannot be signed and verified, so it was not made")
        .details(failure.details)
        .hints(failure.hints)
        .hint(
            "git needs `user.signingkey` and, for SSH keys, `gpg.format` and \
             `gpg.ssh.allowedSignersFile`",
        )
}
