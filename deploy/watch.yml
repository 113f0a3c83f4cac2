# Copy this file to .github/workflows/ in a private copy of the repository. See docs/service.md.
name: Watch

on:
  schedule:
    - cron: "20,50 0-3,14-23 * * *" # UTC: 40 and 10 minutes before the usual start times
  workflow_dispatch:

concurrency: watch

permissions: {}

jobs:
  watch:
    runs-on: ubuntu-latest
    timeout-minutes: 75
    permissions:
      contents: write
    env:
      SALAD_HOME: workspace
      SALAD_CACHE_GB: "1"
    outputs:
      published: ${{ steps.publish.outputs.published }}
    steps:
      # The workspace holds books, stakes and bets, so it is never committed to a public repository.
      - name: Require a private repository
        run: test "$(gh api "repos/$GITHUB_REPOSITORY" --jq .private)" = true
        env:
          GH_TOKEN: ${{ github.token }}
      - uses: actions/checkout@v5
        with:
          ref: ${{ github.ref }} # the tip, with the commit of a run that this one waited for
      - run: python3 bootstrap.py
      - uses: actions/cache/restore@v4
        with:
          path: |
            workspace/cache
            workspace/models
          key: salad-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: salad-

      - run: .venv/bin/salad watch --once
        id: watch
        timeout-minutes: 45
        env:
          SALAD_NOTIFY_URLS: ${{ secrets.SALAD_NOTIFY_URLS }}
          ODDS_API_KEY: ${{ secrets.ODDS_API_KEY }}

      - name: Publish the site after a new ledger entry
        id: publish
        if: ${{ !cancelled() && steps.watch.outcome != 'skipped' }}
        timeout-minutes: 15
        run: |
          if [ -n "$(git status --porcelain workspace/ledger)" ]; then
            .venv/bin/salad publish site
            echo "published=true" >> "$GITHUB_OUTPUT"
          fi

      - name: Commit the workspace and the site
        id: commit
        if: ${{ always() && steps.watch.outcome != 'skipped' }}
        run: |
          git config user.name "github-actions[bot]"
          git config user.email "41898282+github-actions[bot]@users.noreply.github.com"
          mkdir -p workspace site
          git add --force workspace site ':!workspace/cache' ':!workspace/models' ':!workspace/locks' ':!workspace/receipts'
          git diff --cached --quiet && exit 0
          git commit --quiet --message "Update the workspace"
          for _ in 1 2 3; do
            git push && exit 0
            sleep 10
            git fetch
            # Merging two workspaces could lose a bet or fork the ledger, even without a textual conflict.
            git diff --quiet "HEAD...@{upstream}" -- workspace site || break
            git rebase "@{upstream}"
          done
          git push origin "HEAD:refs/heads/unmerged-$GITHUB_RUN_ID-$GITHUB_RUN_ATTEMPT"
          echo "::error::The workspace could not be pushed. It is on the branch unmerged-$GITHUB_RUN_ID-$GITHUB_RUN_ATTEMPT."
          exit 1
      - name: Keep a workspace that could not be pushed
        if: ${{ always() && steps.commit.outcome == 'failure' }}
        uses: actions/upload-artifact@v4
        with:
          name: workspace-${{ github.run_attempt }}
          path: |
            workspace
            !workspace/cache
            !workspace/models

      - if: ${{ !cancelled() && steps.publish.outputs.published }}
        uses: actions/cache/save@v4
        with:
          path: |
            workspace/cache
            workspace/models
          key: salad-${{ github.run_id }}-${{ github.run_attempt }}
      - if: ${{ !cancelled() && steps.publish.outputs.published }}
        uses: actions/upload-pages-artifact@v4
        with:
          path: site

  deploy:
    needs: watch
    if: ${{ !cancelled() && needs.watch.outputs.published }}
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      pages: write
      id-token: write
    environment: github-pages
    steps:
      - uses: actions/deploy-pages@v4
