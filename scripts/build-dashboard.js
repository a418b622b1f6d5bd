import { mkdirSync, writeFileSync } from 'node:fs';
import { build } from 'esbuild';

/** Whatever policy the host sets, the page can fetch nothing. */
const POLICY =
  "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'";

/** Writes the dashboard as one HTML file that needs nothing else. */
export async function buildDashboard() {
  const { outputFiles, metafile } = await build({
    entryPoints: { script: 'src/ui/main.ts', style: 'src/ui/styles/index.css' },
    outdir: 'dist',
    write: false,
    metafile: true,
    bundle: true,
    minify: true,
    format: 'iife',
    target: 'es2023',
    legalComments: 'none',
    logLevel: 'warning',
  });
  // esbuild escapes any closing tag in these.
  const output = (extension) => outputFiles.find(({ path }) => path.endsWith(extension)).text;
  mkdirSync('dist', { recursive: true });
  writeFileSync(
    'dist/dashboard.html',
    `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Proxmox VE</title>
<style>${output('.css')}</style>
</head>
<body><script>${output('.js')}</script></body>
</html>
`,
  );
  return { metafile };
}
