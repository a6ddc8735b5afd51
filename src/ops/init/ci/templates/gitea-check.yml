# Two changes that each pass can fail together, so the merged tree is what counts.
- name: Check the change
  env:
    TARGET: ${{ github.base_ref || github.event.repository.default_branch }}
  run: |
    @CHECK_MERGED@
