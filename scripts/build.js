import { chmodSync, rmSync } from 'node:fs';
import { build } from 'esbuild';
import { buildDashboard } from './build-dashboard.js';
import { writeNotices } from './notices.js';

rmSync('dist', { recursive: true, force: true });
const dashboard = await buildDashboard();
const server = await build({
  metafile: true,
  entryPoints: { 'pve-mcp': 'src/cli/main.ts' },
  outdir: 'dist',
  bundle: true,
  // The simulator and the demo's client stay out of the server's start-up.
  splitting: true,
  minify: true,
  format: 'esm',
  platform: 'node',
  target: 'node20.19',
  // Bundled CommonJS libraries require Node's own modules.
  banner: {
    js: "#!/usr/bin/env node\nimport { createRequire as __createRequire } from 'node:module'; const require = __createRequire(import.meta.url);",
  },
  logLevel: 'warning',
});
chmodSync('dist/pve-mcp.js', 0o755);
writeNotices([server.metafile, dashboard?.metafile].filter(Boolean));
