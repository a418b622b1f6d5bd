import { readdirSync } from 'node:fs';
import { basename, dirname, join, sep } from 'node:path';
import { build } from 'esbuild';
import { BUNDLING } from './bundling.js';

/** Runs the catalog. Gives its entries, and each tool's file with what it exports. */
async function runCatalog(folder) {
  const files = readdirSync(join(folder, '../features'), { recursive: true })
    .filter((file) => basename(file) === 'tool.ts')
    .map((file) => `../features/${file.replaceAll(sep, '/')}`);
  const contents = `
    export { ENTRIES } from './entries.ts';
    ${files.map((file, at) => `import * as module${at} from '${file}';`).join('\n')}
    export const modules = [${files.map((file, at) => `['${file}', module${at}]`).join()}];`;
  // A data URL has no place from which to `require`.
  const { outputFiles } = await build({
    ...BUNDLING,
    banner: {},
    write: false,
    stdin: { contents, resolveDir: folder },
  });
  return import(`data:text/javascript;base64,${Buffer.from(outputFiles[0].contents).toString('base64')}`);
}

async function entriesModule(folder) {
  const { ENTRIES, modules } = await runCatalog(folder);
  const places = new Map(
    modules.flatMap(([file, exported]) => Object.entries(exported).map(([name, value]) => [value, { file, name }])),
  );
  const lines = [];
  for (const entry of ENTRIES) {
    const place = places.get(await entry.load());
    if (!place) throw new Error(`no tool.ts in src/features exports ${entry.name}`);
    // V8 parses JSON faster than the same data as code.
    const data = `JSON.parse(${JSON.stringify(JSON.stringify(entry))})`;
    lines.push(`{ ...${data}, load: async () => (await import('${place.file}')).${place.name} }`);
  }
  return `export const ENTRIES = [${lines.join(',\n')}];`;
}

/** An esbuild plugin: the tools' entries become data, and each tool a part of its own that its first call loads. */
export const precomputeEntries = {
  name: 'precompute-entries',
  setup(bundler) {
    bundler.onLoad({ filter: /src[\\/]service[\\/]entries\.ts$/ }, async ({ path }) => ({
      contents: await entriesModule(dirname(path)),
    }));
  },
};
