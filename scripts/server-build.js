import { BUNDLING } from './bundling.js';
import { precomputeEntries } from './precompute-entries.js';
import { fewerChunks, requireBuiltins } from './quick-start.js';

/** esbuild's options for dist/. test/project/bundle.test.ts holds what they may put in the server's start-up. */
export const SERVER_BUILD = {
  ...BUNDLING,
  metafile: true,
  entryPoints: { 'pve-mcp': 'src/cli/main.ts' },
  outdir: 'dist',
  // What is imported with `import()` stays out of the start-up.
  splitting: true,
  plugins: [precomputeEntries, fewerChunks, requireBuiltins],
  alias: { '@modelcontextprotocol/server/_shims': './src/mcp/sdk-shims.ts' },
};
