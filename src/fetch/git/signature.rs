//! Signatures on tags, for the sources that the settings demand them of.

use git2::Oid;

use super::remote::CachedRemote;
use crate::model::settings::{SETTINGS_FILE, Signers};
use crate::model::source::Origin;
use crate::model::{Diagnostic, RelPath, Result, Source};
use crate::syntax::glob::Glob;

pub fn verify(remote: &CachedRemote<'_>, source: &Source, commit: Oid) -> Result<()> {
    let Origin::Git { reference, .. } = &source.origin else {
        return Ok(());
    };
    let address = remote.url().rsplit("://").next().unwrap_or_default();
    let address = address.rsplit('@').next().unwrap_or(address).replacen(
        ':',
        "/",
        usize::from(!remote.url().contains("://")),
    );
    for Signers {
        source: pattern,
        allowed_signers,
    } in &remote.fetcher.signers
    {
        let glob = Glob::new(
            pattern
                .rsplit("://")
                .next()
                .unwrap_or(pattern)
                .trim_end_matches(".git"),
        )?;
        if !glob.matches(address.trim_end_matches('/').trim_end_matches(".git")) {
            continue;
        }
        let name = reference
            .as_deref()
            .unwrap_or("HEAD")
            .trim_start_matches("refs/tags/");
        let full = format!("refs/tags/{name}");
        let repository = remote.open()?;
        // Git compares neither the signed name nor the signed commit with what was asked for.
        let tag = repository
            .find_reference(&full)
            .ok()
            .and_then(|found| found.peel_to_tag().ok())
            .filter(|tag| tag.name_bytes() == name.as_bytes() && tag.target_id() == commit);
        let mut git = remote
            .git(remote.dir())
            .config("gpg.minTrustLevel", "fully");
        if let Some(file) = allowed_signers {
            git = git
                .config(
                    "gpg.ssh.allowedSignersFile",
                    &file.under(&remote.fetcher.env.root).to_string_lossy(),
                )
                .config("gpg.openpgp.program", "false")
                .config("gpg.x509.program", "false");
        }
        if tag.is_none() || !git.local(&["verify-tag", &full], b"")?.succeeded() {
            return Diagnostic::error(format!(
                "{source} is not a tag with a valid signature by an allowed signer"
            ))
            .at(&RelPath::new(SETTINGS_FILE))
            .hint("ask the source's owner for a signed tag, or check `signatures`")
            .fail();
        }
    }
    Ok(())
}
