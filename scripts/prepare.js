// npm runs this in a checkout, and in its own clone when it installs from a git URL. A packed copy never runs it.
import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';

// With --global, npm puts the clone's libraries in the global folder instead of beside it.
if (!existsSync('node_modules/esbuild')) {
  const flags = ['--global=false', '--prefix', '.', '--include=dev', '--ignore-scripts', '--no-audit', '--no-fund'];
  // To stderr, since npm's own stdout may be JSON.
  execFileSync(process.execPath, [process.env.npm_execpath, 'ci', ...flags], { stdio: ['ignore', 2, 2] });
}
await import('./build.js');
