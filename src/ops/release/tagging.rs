//! Signs a release's tag, and pushes it.

use super::Assessment;
use super::repository::Repository;
use crate::model::{Diagnostic, Result};
use crate::project::Project;
use crate::sys::fs::ScratchDir;

/// Marks a tag from its signing to its push. A tag made by hand, or withdrawn from origin, has no
/// such mark.
fn unpushed_mark(tag: &str) -> String {
    format!("refs/vend/unpushed/{tag}")
}

/// Whether the tag is on this commit, and is the very one that an earlier run set out to push.
pub(super) fn awaits_push(repository: &Repository<'_>, tag: &str) -> bool {
    let same = |a: &str, b: &str| {
        repository
            .find(a)
            .is_some_and(|found| Some(found) == repository.find(b))
    };
    same(&unpushed_mark(tag), &format!("refs/tags/{tag}"))
        && same(&format!("refs/tags/{tag}^{{commit}}"), "HEAD")
}

pub fn tag(project: &Project<'_>, release: &Assessment, push: bool) -> Result<()> {
    let repository = Repository(project.env);
    let full = format!("refs/tags/{}", release.tag);
    let mark = push.then(|| unpushed_mark(&release.tag));
    if !release.awaits_push {
        sign(&repository, release, &full, mark.as_deref())?;
    }
    let Some(mark) = mark else { return Ok(()) };
    if let Err(error) = repository.git(&[
        "push",
        "--quiet",
        "--no-follow-tags",
        "origin",
        &format!("{full}:{full}"),
    ]) {
        return Err(error.map(|problem| {
            problem.detail(format!("{} is signed, and waits for its push", release.tag))
        }));
    }
    repository.git(&["update-ref", "-d", &mark])?;
    Ok(())
}

/// Signs in a copy and names the tag here last, so that a tag is never made only to be deleted.
fn sign(
    repository: &Repository<'_>,
    release: &Assessment,
    full: &str,
    mark: Option<&str>,
) -> Result<()> {
    let scratch = ScratchDir::new()?;
    let copy = scratch.path().to_string_lossy();
    let head = repository.git(&["rev-parse", "HEAD"])?;
    let config = repository.git(&[
        "rev-parse",
        "--path-format=absolute",
        "--git-path",
        "config",
    ])?;
    let top = repository.git(&["rev-parse", "--show-toplevel"])?;
    repository.git(&["clone", "--quiet", "--bare", "--shared", &top, &copy])?;
    let include = format!("include.path={config}");
    let in_copy = |arguments: &[&str], input: &str| {
        let arguments = [&["-c", &include, "--git-dir", &copy], arguments].concat();
        repository
            .git_with_input(&arguments, input)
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
    repository.git(&fetch)?;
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
