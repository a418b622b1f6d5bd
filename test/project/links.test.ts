import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';

const filesIn = (folder: string, ending: RegExp) =>
  readdirSync(folder, { recursive: true, encoding: 'utf8' })
    .filter((name) => ending.test(name))
    .map((name) => join(folder, name));

const proseOf = (page: string) => readFileSync(page, 'utf8').replace(/^ *```.*?^ *```/gms, '');

/** The anchors that GitHub gives a page's headings. */
const anchorsOf = (page: string) =>
  (proseOf(page).match(/(?<=^#+ ).*/gm) ?? []).map((heading) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\p{N}_ -]/gu, '')
      .replaceAll(' ', '-'),
  );

function leadsSomewhere(target: string) {
  const [file = '', anchor] = target.split('#');
  return existsSync(file) && (anchor === undefined || anchorsOf(file).includes(anchor));
}

test('every relative link in the manual leads to a file and a heading', () => {
  const pages = ['README.md', 'CONTRIBUTING.md', 'SECURITY.md', 'CHANGELOG.md', ...filesIn('docs', /\.md$/)];
  const links = pages.flatMap((page) =>
    (proseOf(page).match(/(?<=\]\()[^)\s]+/g) ?? [])
      .filter((link) => !/^[a-z]+:/.test(link))
      .map((link) => ({ page, target: link.startsWith('#') ? page + link : join(dirname(page), link) })),
  );
  expect(links).not.toEqual([]);
  expect(links.filter(({ target }) => !leadsSomewhere(target))).toEqual([]);
});

test('every page that the source names exists', () => {
  const mentions = filesIn('src', /\.(ts|html)$/).flatMap((source) =>
    (readFileSync(source, 'utf8').match(/(?<![\w/-])docs\/[\w/.#-]*\w/g) ?? []).map((target) => ({ source, target })),
  );
  expect(mentions).not.toEqual([]);
  expect(mentions.filter(({ target }) => !leadsSomewhere(target))).toEqual([]);
});
