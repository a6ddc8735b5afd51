
  # Exit code 3 means that a rollout is waiting.
  rollout:
    if: github.event.schedule == '*/15 * * * *'
@RUNNER@
      - uses: actions/checkout@v4
      - name: Install vend
        env:
          VEND_GIT_URL: ${{ vars.VEND_GIT_URL }}
        run: command -v vend || cargo install --locked --git "${VEND_GIT_URL:?set this repository variable}" vend
      - name: Advance the rollouts
        env:
          @TOKEN@: ${{ secrets.@TOKEN@ }}
        run: |
          @VEND@ rollout --resume --mode apply || [ $? = 3 ]
