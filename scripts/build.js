import { chmodSync, rmSync } from 'node:fs';
import { build } from 'esbuild';
import { buildDashboard } from './build-dashboard.js';
import { BUNDLING } from './bundling.js';
import { writeNotices } from './notices.js';
import { precomputeEntries } from './precompute-entries.js';

rmSync('dist', { recursive: true, force: true });
const dashboard = await buildDashboard();
const server = await build({
  ...BUNDLING,
  metafile: true,
  entryPoints: { 'pve-mcp': 'src/cli/main.ts' },
  outdir: 'dist',
  // The simulator and the demo's client stay out of the server's start-up.
  splitting: true,
  plugins: [precomputeEntries],
  alias: { '@modelcontextprotocol/server/_shims': './src/mcp/sdk-shims.ts' },
});
chmodSync('dist/pve-mcp.js', 0o755);
writeNotices([server.metafile, dashboard?.metafile].filter(Boolean));
