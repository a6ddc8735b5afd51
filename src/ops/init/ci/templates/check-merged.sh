change="$(git rev-parse HEAD)"
git checkout --quiet --detach "origin/$TARGET"
git -c user.name=vend -c user.email=vend@localhost merge --quiet --no-ff --no-edit "$change"
@VEND@ check --base "origin/$TARGET" --format markdown >>"${GITHUB_STEP_SUMMARY:-/dev/stderr}" || true # The next line gives the verdict.
@VEND@ check --base "origin/$TARGET"
