import { chmodSync, rmSync } from 'node:fs';
import { build } from 'esbuild';
import { buildDashboard } from './build-dashboard.js';
import { writeNotices } from './notices.js';
import { SERVER_BUILD } from './server-build.js';

rmSync('dist', { recursive: true, force: true });
const dashboard = await buildDashboard();
const server = await build(SERVER_BUILD);
chmodSync('dist/pve-mcp.js', 0o755);
writeNotices([server.metafile, dashboard?.metafile].filter(Boolean));
