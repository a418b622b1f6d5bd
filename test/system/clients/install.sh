#!/usr/bin/env bash
# Unpacks the assistants, and puts Node 22 in .cache/node unless the one on PATH is that new.
set -euo pipefail
cd "$(dirname "$0")/../../.."

# Install scripts could start an assistant, which only the test's network namespace may do.
npm ci --ignore-scripts --no-audit --prefix test/system/clients/programs

if (($(node -p 'parseInt(process.versions.node)') >= 22)) || [ -x .cache/node/bin/node ]; then exit 0; fi
if ! command -v micromamba >/dev/null; then
  echo 'The assistants need Node 22. Put it on PATH, or install micromamba, which fetches it from conda-forge.' >&2
  exit 1
fi
micromamba create --quiet --yes --prefix "$PWD/.cache/node" --override-channels --channel conda-forge nodejs=22
