name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - name: Check that the tag and the files name the same version
        run: |
          mkdir -p "$RUNNER_TEMP/release/assets"
          node scripts/check-release.js "$GITHUB_REF_NAME" > "$RUNNER_TEMP/release/notes.md"
      - name: Install the build tools
        run: |
          npm ci --engine-strict
          npm ci --ignore-scripts --prefix test/system/tools
      - name: Test the code, and install each kind of package
        run: |
          npm test
          npm run test:system -- test/system/packages.test.ts
      - name: Build the tarball and the desktop bundle
        run: |
          assets="$RUNNER_TEMP/release/assets"
          npm pack --pack-destination "$assets"
          npm run pack:mcpb -- "$assets/pve-mcp-${GITHUB_REF_NAME#v}.mcpb"
          cd "$assets"
          sha256sum pve-mcp-* > SHA256SUMS
      - uses: actions/upload-artifact@v4
        with:
          name: release
          path: ${{ runner.temp }}/release
          if-no-files-found: error

  # A job of its own, so that no dependency's code runs with a token that can write.
  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: release
      - name: Attach the packages to the tag's release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          PRERELEASE: ${{ contains(github.ref_name, '-') }}
        # The release exists already if the tag was made on GitHub's release page.
        run: |
          if gh release view "$GITHUB_REF_NAME" > /dev/null 2>&1; then
            gh release upload "$GITHUB_REF_NAME" assets/* --clobber
          else
            gh release create "$GITHUB_REF_NAME" assets/* --verify-tag --title "$GITHUB_REF_NAME" \
              --notes-file notes.md --prerelease="$PRERELEASE"
          fi
