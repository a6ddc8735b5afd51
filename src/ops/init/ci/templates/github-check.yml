- name: Check the change
  env:
    QUEUE_BASE: ${{ github.event.merge_group.base_sha }}
    DEFAULT_BRANCH: ${{ github.event.repository.default_branch }}
  run: |
    case "$GITHUB_EVENT_NAME" in
      pull_request) base='HEAD^1' ;; # The checkout is the merged tree.
      merge_group) base="$QUEUE_BASE" ;;
      *) base="origin/$DEFAULT_BRANCH" ;;
    esac
    @VEND@ check --base "$base" --format markdown >>"${GITHUB_STEP_SUMMARY:-/dev/stderr}" || true # The next line gives the verdict.
    @VEND@ check --base "$base" --format github
