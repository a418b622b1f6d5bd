name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    # The system tests take their guest's kernel and agent from Debian.
    container:
      image: node:20-bookworm
      # The test of real assistants makes network and process namespaces.
      options: --init --privileged
    steps:
      - uses: actions/checkout@v4
        with:
          path: pve-mcp
          persist-credentials: false
      - name: Fetch the schemas and recordings for the contract tests
        if: vars.PVE_REFERENCE_REPOSITORY != ''
        uses: actions/checkout@v4
        with:
          repository: ${{ vars.PVE_REFERENCE_REPOSITORY }}
          path: reference
          persist-credentials: false
      # The checks run on Node 20, the oldest that the server supports, and only the assistants on 22.
      - name: Keep the image's Node
        run: echo "OLDEST_NODE_BIN=$(dirname "$(command -v node)")" >> "$GITHUB_ENV"
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - name: Supply Node 22 to the assistants
        working-directory: pve-mcp
        run: mkdir -p .cache/node/bin && ln -s "$(command -v node)" .cache/node/bin/node
      - name: Run all checks
        working-directory: pve-mcp
        env:
          PVE_REFERENCE_DIR: ${{ vars.PVE_REFERENCE_REPOSITORY != '' && '../reference' || '' }}
        run: PATH="$OLDEST_NODE_BIN:$PATH" .ci/run
      - uses: actions/upload-artifact@v4
        with:
          name: coverage
          path: pve-mcp/coverage
