//! Signs a release's tag, and pushes it.

use super::{Release, Repository};
use crate::model::{Diagnostic, Result};
use crate::ops::Project;
use crate::sys::fs::ScratchDir;

/// Marks a tag from its signing to its push. A tag made by hand, or withdrawn from origin, has no
/// such mark.
fn unpushed(tag: &str) -> String {
    format!("refs/vend/unpushed/{tag}")
}

/// Whether the tag is on this commit, and is the very one that an earlier run set out to push.
pub(super) fn awaits_push(repository: &Repository<'_>, tag: &str) -> bool {
    let find = |name: &str| {
        repository
            .git(&["rev-parse", "--verify", "--quiet", name], "")
            .ok()
    };
    let same = |a: &str, b: &str| find(a).is_some_and(|found| Some(found) == find(b));
    same(&unpushed(tag), &format!("refs/tags/{tag}"))
        && same(&format!("refs/tags/{tag}^{{commit}}"), "HEAD")
}

pub fn tag(project: &Project<'_>, release: &Release, push: bool) -> Result<()> {
    let (repository, full) = (Repository(project), format!("refs/tags/{}", release.tag));
    let mark = push.then(|| unpushed(&release.tag));
    if !release.awaits_push {
        sign(&repository, release, &full, mark.as_deref())?;
    }
    let Some(mark) = mark else { return Ok(()) };
    repository
        .git(
            &[
                "push",
                "--quiet",
                "--no-follow-tags",
                "origin",
                &format!("{full}:{full}"),
            ],
            "",
        )
        .map_err(|error| {
            error.map(|problem| {
                problem.detail(format!("{} is signed, and waits for its push", release.tag))
            })
        })?;
    repository.git(&["update-ref", "-d", &mark], "").map(drop)
}

/// Signs first and names the tag last, so that a tag is never made only to be deleted.
fn sign(
    repository: &Repository<'_>,
    release: &Release,
    full: &str,
    mark: Option<&str>,
) -> Result<()> {
    let signing = |problem: Diagnostic| {
        problem.hint(
            "git needs `user.signingkey` and, for SSH keys, `gpg.format` and \
             `gpg.ssh.allowedSignersFile`",
        )
    };
    let trial = ScratchDir::new()?;
    let copy = trial.path().to_string_lossy().into_owned();
    let (head, config) = (
        repository.git(&["rev-parse", "HEAD"], "")?,
        repository.git(
            &[
                "rev-parse",
                "--path-format=absolute",
                "--git-path",
                "config",
            ],
            "",
        )?,
    );
    repository.git(
        &[
            "clone",
            "--quiet",
            "--bare",
            "--shared",
            &repository.git(&["rev-parse", "--show-toplevel"], "")?,
            &copy,
        ],
        "",
    )?;
    let in_copy = |arguments: &[&str], input: &str| {
        repository
            .git(
                &[
                    &["-c", &format!("include.path={config}"), "--git-dir", &copy],
                    arguments,
                ]
                .concat(),
                input,
            )
            .map_err(|error| {
                error.map(|problem| {
                    signing(Diagnostic {
                        message: "the tag cannot be signed and verified, so it was not made".into(),
                        ..problem
                    })
                })
            })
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
    let (named, marked) = (
        format!("{full}:{full}"),
        mark.map(|mark| format!("+{full}:{mark}")),
    );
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
    repository.git(&fetch, "").map(drop)
}
