import {
  type Document,
  type ErrorCode,
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  parseDocument,
  visit,
  type YAMLMap,
} from 'yaml';
import { Failure } from '../../../../core/errors.ts';
import { isRecord } from '../../../../core/json.ts';

// The text may hold secrets, so no message quotes it. The library's own messages do.

export interface CloudConfig {
  values: Record<string, unknown>;
  /** The text with more top-level keys. The rest is not written again, since YAML libraries disagree on values such as `1e3`. */
  with(added: Record<string, unknown>): string;
}

const HEADER = '#cloud-config';

const CAUSES: Partial<Record<ErrorCode, string>> = {
  BAD_ALIAS: 'an anchor or alias has no name. Quote a value that begins with * or &',
  BAD_DQ_ESCAPE: 'a backslash in double quotes begins no known escape. Use single quotes',
  BAD_INDENT: 'the indentation is wrong, or a bracket is not closed',
  BAD_SCALAR_START: 'a value begins with a reserved character. Quote it, and leave out any Markdown fence',
  BLOCK_AS_IMPLICIT_KEY: 'the indentation is wrong, or a value with ": " in it needs quotes',
  MISSING_CHAR: 'a colon, dash, space or closing quote is missing',
  MULTILINE_IMPLICIT_KEY: 'a key lacks its colon, or the space after it',
  MULTIPLE_DOCS: 'a second document begins. Join the two into one',
  TAG_RESOLVE_FAILED: 'a value begins with !, which makes it an unknown tag. Quote it',
};

const LISTS = ['bootcmd', 'runcmd', 'write_files', 'mounts', 'ssh_authorized_keys'];

type Fault = [offset: number, cause: string];

/** Cloud-init's parser takes tabs only in quoted values, blocks and comments. Web pages indent with no-break spaces. */
function findOddSpace(text: string, document: Document): Fault | undefined {
  const characters = text.split('');
  visit(document, {
    Scalar(_, { type, range }) {
      if (range && type !== 'PLAIN') characters.fill('x', range[0], range[1]);
    },
  });
  const bare = characters.join('').replace(/(?<!\S)#.*/g, (comment) => 'x'.repeat(comment.length));
  const found = /\t|\u00a0(?<=(?:^ *|[:-])\u00a0)/m.exec(bare);
  return found ? [found.index, `it has a ${found[0] === '\t' ? 'tab' : 'no-break space'}. Use spaces`] : undefined;
}

function findAmbiguity(document: Document): Fault | undefined {
  const faults: Fault[] = [];
  const anchors = new Set<string>();
  visit(document, (_, node) => {
    if (!isRecord(node) || !Array.isArray(node.range)) return;
    const at = Number(node.range[0]);
    if (typeof node.anchor === 'string') {
      if (anchors.has(node.anchor)) faults.push([at, 'an anchor is defined twice. Rename one']);
      anchors.add(node.anchor);
    }
    if (isAlias(node) && !anchors.has(node.source))
      faults.push([at, 'an alias has no anchor before it. Quote a value that begins with *']);
    const keys = new Set<unknown>();
    for (const { key } of isMap(node) ? node.items : []) {
      if (!isScalar(key)) {
        if (!isAlias(key)) faults.push([at, 'a key is a list or a mapping. Quote a value that begins with { or [']);
        continue;
      }
      if (keys.has(key.source) && key.source !== '<<')
        faults.push([key.range?.[0] ?? at, 'a key is given twice, so the first would be lost. Join the two']);
      keys.add(key.source);
    }
  });
  return faults[0];
}

/** Finds the mistakes in common keys that are valid YAML, but make cloud-init skip the whole key. */
function findWrongType(document: Document, values: Record<string, unknown>): Fault | undefined {
  for (const key of LISTS) {
    const [list, node] = [values[key], document.get(key, true)];
    if (list === undefined || list === null) continue;
    const offsetOf = (part: unknown): number => (isNode(part) ? (part.range?.[0] ?? 0) : 0);
    if (!Array.isArray(list)) return [offsetOf(node), `${key} must be a list, with "- " before each item`];
    const wrong = (isWrong: (item: unknown) => boolean, cause: string): Fault | undefined => {
      const index = list.findIndex(isWrong);
      return index < 0 ? undefined : [offsetOf(isSeq(node) ? node.items[index] : node), cause];
    };
    const fault =
      key === 'write_files'
        ? wrong((item) => !isRecord(item) || !item.path, 'an item of write_files has no path')
        : wrong(
            (item) => item !== null && typeof item !== 'string' && !Array.isArray(item),
            `an item of ${key} is not text. Quote it, since YAML gives a meaning to ": " and to words such as true`,
          );
    if (fault) return fault;
  }
  return undefined;
}

function valuesOf(document: Document): unknown {
  try {
    return document.toJS();
  } catch {
    throw new Failure('invalid_input', 'user_data has too many aliases, or merges what is no mapping. Write it out.');
  }
}

/** Reads cloud-config as cloud-init does, as YAML 1.1, and refuses what it would fail on or drop. */
export function parseCloudConfig(text: string): CloudConfig {
  const refuse = (fault: Fault | undefined): void => {
    if (!fault) return;
    const line = text.slice(0, fault[0]).split('\n').length;
    throw new Failure('invalid_input', `user_data is not valid cloud-config: in line ${line}, ${fault[1]}.`);
  };
  // The library's check of unique keys takes quadratic time.
  const document = parseDocument(text, { version: '1.1', uniqueKeys: false, prettyErrors: false, logLevel: 'error' });
  const [error] = [...document.errors, ...document.warnings.filter(({ code }) => code === 'TAG_RESOLVE_FAILED')];
  if (error?.code === 'RESOURCE_EXHAUSTION') refuse([error.pos[0], 'it is nested too deeply']);
  refuse(findOddSpace(text, document));
  refuse(error && [error.pos[0], CAUSES[error.code] ?? 'YAML does not allow this. Check its indentation and quotes']);
  refuse(findAmbiguity(document));
  const root = document.contents;
  const values = valuesOf(document) ?? {};
  if (!isRecord(values) || (root && !isMap(root) && root.range[0] !== root.range[1]))
    throw new Failure(
      'invalid_input',
      'user_data must be cloud-config, with keys such as "packages:", or a script that begins with #!. Give the text itself, not a path, a URL or base64.',
    );
  refuse(findWrongType(document, values));

  return {
    values,
    with(added) {
      const pairs = Object.entries(added).map(([key, value]) => `${key}: ${JSON.stringify(value)}`);
      const joined = isMap(root) ? insertPairs(text, root, pairs) : pairs.map((pair) => `${pair}\n`).join('');
      return /^#cloud-config *\n/.test(joined) ? joined : `${HEADER}\n${joined}`;
    },
  };
}

/** The pairs go first, since text after a final block scalar could change its line breaks. */
function insertPairs(text: string, { flow, range }: YAMLMap.Parsed, pairs: string[]): string {
  if (flow) return text.slice(0, range[0] + 1) + pairs.map((pair) => `${pair}, `).join('') + text.slice(range[0] + 1);
  const start = text.lastIndexOf('\n', range[0]) + 1;
  const indent = /^ */.exec(text.slice(start))?.[0] ?? '';
  return text.slice(0, start) + pairs.map((pair) => `${indent}${pair}\n`).join('') + text.slice(start);
}
