// Packs the built server as a desktop bundle: node scripts/pack-mcpb.js [FILE]
import { execFileSync } from 'node:child_process';
import { cpSync, existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';

const MCPB = 'test/system/tools/node_modules/@anthropic-ai/mcpb/dist/cli/cli.js';
const FIELD_TYPES = { boolean: 'boolean', filepath: 'file' };

const readJson = (file) => JSON.parse(readFileSync(file, 'utf8'));
const { name, version, description, license, author, keywords, engines, bin } = readJson('package.json');
const { title, packages } = readJson('server.json');

/** The form has one field for each variable in server.json, whose description begins with the field's title. */
const fields = packages[0].environmentVariables.map((variable) => {
  const [, heading, help] = /^(.+?): (.+)$/.exec(variable.description);
  return {
    variable: variable.name,
    key: variable.name.replace('PVE_', '').toLowerCase(),
    field: {
      type: variable.name.endsWith('_DIR') ? 'directory' : (FIELD_TYPES[variable.format] ?? 'string'),
      title: heading,
      description: help[0].toUpperCase() + help.slice(1),
      required: false,
      sensitive: variable.isSecret,
      default: variable.format === 'boolean' ? variable.default === 'true' : variable.default,
    },
  };
});

const manifest = {
  manifest_version: '0.3',
  name,
  display_name: title,
  version,
  description,
  author: { name: author },
  license,
  keywords,
  server: {
    type: 'node',
    entry_point: bin[name],
    mcp_config: {
      command: 'node',
      args: [`\${__dirname}/${bin[name]}`],
      env: Object.fromEntries(fields.map(({ variable, key }) => [variable, `\${user_config.${key}}`])),
    },
  },
  // Which are offered depends on the settings.
  tools_generated: true,
  prompts_generated: true,
  user_config: Object.fromEntries(fields.map(({ key, field }) => [key, field])),
  compatibility: { platforms: ['darwin', 'win32', 'linux'], runtimes: engines },
};

if (!existsSync(MCPB)) {
  console.error('The mcpb program is missing. Run: npm ci --ignore-scripts --prefix test/system/tools');
  process.exit(1);
}
const folder = mkdtempSync(join(tmpdir(), 'pve-mcp-mcpb-'));
try {
  for (const path of ['dist', 'LICENSE']) cpSync(path, join(folder, path), { recursive: true });
  writeFileSync(join(folder, 'manifest.json'), JSON.stringify(manifest, undefined, 2));
  // Without it, Node would not take dist/ for ES modules.
  writeFileSync(join(folder, 'package.json'), JSON.stringify({ name, version, type: 'module' }));
  const bundle = resolve(process.argv[2] ?? `${name}-${version}.mcpb`);
  execFileSync(process.execPath, [MCPB, 'pack', folder, bundle], { stdio: 'inherit' });
} finally {
  rmSync(folder, { recursive: true, force: true });
}
