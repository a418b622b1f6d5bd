import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

const PACKAGE_FOLDER = /^.*node_modules\/(?:@[^/]+\/)?[^/]+/;
/** The MCP SDK comes with other libraries built in, and marks where each begins. */
const BUILT_IN = /^\/\/#region .*node_modules\/((?:@[^/]+\/)?[^/]+)\//gm;

function bundledFiles(metafiles) {
  return metafiles
    .flatMap(({ outputs }) => Object.values(outputs))
    .flatMap(({ inputs }) => Object.entries(inputs))
    .filter(([file, { bytesInOutput }]) => bytesInOutput > 0 && PACKAGE_FOLDER.test(file))
    .map(([file]) => file);
}

function packageFolders(file) {
  const builtIn = [...readFileSync(file, 'utf8').matchAll(BUILT_IN)].map(([, name]) => join('node_modules', name));
  return [PACKAGE_FOLDER.exec(file)[0], ...builtIn];
}

function noticeOf(folder) {
  const read = (file) => readFileSync(join(folder, file), 'utf8').replaceAll('\r\n', '\n').trim();
  const { name, license } = JSON.parse(read('package.json'));
  const files = readdirSync(folder).filter((file) => /^(licen[cs]e|copying|(copyright)?notice)([.-]|$)/i.test(file));
  if (files.length === 0) throw new Error(`${name} is bundled, but ${folder} has no licence file to ship with it`);
  return { title: `${name} (${license})`, text: files.sort().map(read).join('\n\n') };
}

/** Writes the licence of every library that has code in the bundle. Takes esbuild's metafiles. */
export function writeNotices(metafiles) {
  const folders = new Set([...new Set(bundledFiles(metafiles))].flatMap(packageFolders));
  const titlesByText = new Map();
  for (const { title, text } of [...folders].map(noticeOf).sort((a, b) => a.title.localeCompare(b.title, 'en')))
    titlesByText.set(text, new Set(titlesByText.get(text)).add(title));
  const sections = [...titlesByText].map(([text, titles]) => `${'='.repeat(80)}\n${[...titles].join('\n')}\n\n${text}`);
  const preface = 'pve-mcp contains code from the libraries below, each under its own licence.';
  writeFileSync('dist/THIRD-PARTY-NOTICES.txt', `${[preface, ...sections].join('\n\n')}\n`);
}
