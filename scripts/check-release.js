// Checks that every file names the tag's version, and prints its release notes: node scripts/check-release.js TAG
import { readFileSync } from 'node:fs';

const readJson = (file) => JSON.parse(readFileSync(file, 'utf8'));
const { name, version, mcpName } = readJson('package.json');
const lock = readJson('package-lock.json');
const server = readJson('server.json');

const faults = [
  ['The tag', process.argv[2], `v${version}`],
  ['version in package-lock.json', lock.version, version],
  ['packages[""].version in package-lock.json', lock.packages[''].version, version],
  ['name in server.json', server.name, mcpName],
  ['version in server.json', server.version, version],
  ['packages[0].identifier in server.json', server.packages[0].identifier, name],
  ['packages[0].version in server.json', server.packages[0].version, version],
]
  .filter(([, found, wanted]) => found !== wanted)
  .map(([place, found, wanted]) => `${place} is ${found ?? 'missing'}, but package.json calls for ${wanted}.`);

const [, newest = ''] = readFileSync('CHANGELOG.md', 'utf8').split(/^## /m);
const [heading, ...lines] = newest.split('\n');
if (heading.split(/\s/)[0] !== version) faults.push(`CHANGELOG.md begins with "${heading}", not with ${version}.`);

if (faults.length > 0) {
  console.error(faults.join('\n'));
  process.exit(1);
}
console.log(lines.join('\n').trim());
