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
      options: --init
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
      - name: Run all checks
        working-directory: pve-mcp
        env:
          PVE_REFERENCE_DIR: ${{ vars.PVE_REFERENCE_REPOSITORY != '' && '../reference' || '' }}
        run: .ci/run
      - uses: actions/upload-artifact@v4
        with:
          name: coverage
          path: pve-mcp/coverage
