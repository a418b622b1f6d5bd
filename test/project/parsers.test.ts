import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { Failure } from '../../src/core/errors.ts';
import { formatHost, parseHost } from '../../src/core/hosts.ts';
import { parseSelector, type Selectable, selects } from '../../src/core/selector.ts';
import { CUT_MARK, clip, globMatches, stripTerminalEscapes } from '../../src/core/text.ts';
import { formatSize, parseSize } from '../../src/core/units.ts';
import { decodeStream } from '../../src/jobs/command-output.ts';
import { failureOf } from '../../src/pve/errors.ts';
import { parseDisk } from '../../src/pve/guest-config.ts';
import { parseProperties } from '../../src/pve/property-string.ts';
import { path } from '../../src/pve/request.ts';
import { parseUpid } from '../../src/pve/upid.ts';
import { TOOLS } from '../../src/service/catalog.ts';
import { parseInput } from '../../src/service/input.ts';

const word = fc.stringMatching(/^[a-z][a-z0-9]{0,6}$/);
const anyText = fc.string({ unit: 'binary' });

function acceptsOrExplains(parse: () => unknown) {
  try {
    parse();
  } catch (error) {
    expect(error).toBeInstanceOf(Failure);
    expect(error).toMatchObject({ code: 'invalid_input' });
  }
}

describe('selectors', () => {
  const guest = fc.record<Selectable>({
    vmid: fc.integer({ min: 100, max: 110 }),
    name: fc.constantFrom('web-a', 'db'),
    type: fc.constantFrom('vm', 'container'),
    template: fc.boolean(),
    tags: fc.subarray(['a', 'b', 'c']),
    node: fc.constant('oak'),
    state: fc.constantFrom('running', 'stopped'),
  });
  const MEANING: Record<string, (guest: Selectable) => boolean> = {
    'tag:a': ({ tags }) => tags.includes('a'),
    'tag:B,c': ({ tags }) => tags.includes('b') || tags.includes('c'),
    'vmid:102-105,109': ({ vmid }) => (vmid >= 102 && vmid <= 105) || vmid === 109,
    'name:w*': ({ name }) => name === 'web-a',
    'type:vm': ({ type, template }) => type === 'vm' && !template,
    'type:template': ({ template }) => template === true,
    'state: running': ({ state }) => state === 'running',
  };
  const term = fc.tuple(fc.boolean(), fc.constantFrom(...Object.keys(MEANING)));

  test('space is AND, comma and semicolon are OR, ! is NOT', () => {
    fc.assert(
      fc.property(
        fc.array(fc.array(term, { minLength: 1, maxLength: 3 }), { minLength: 1, maxLength: 3 }),
        guest,
        (alternatives, subject) => {
          const text = alternatives
            .map((terms) => terms.map(([negated, key]) => (negated ? '!' : '') + key).join('  '))
            .join(' ; ');
          const expected = alternatives.some((terms) =>
            terms.every(([negated, key]) => MEANING[key]?.(subject) !== negated),
          );
          expect(selects(parseSelector(text), subject)).toBe(expected);
        },
      ),
    );
  });

  test('what is unknown stays unknown, negated or not', () => {
    const silent: Selectable = { vmid: 1, type: 'vm', tags: ['a'], node: 'ash', state: 'unknown' };
    const verdicts = ['name:x', '!name:x', '!state:running', 'name:x tag:b', 'name:x; tag:a'].map((text) =>
      selects(parseSelector(text), silent),
    );
    expect(verdicts).toEqual([undefined, undefined, undefined, false, true]);
  });

  test('any text is understood or explained', () => {
    const piece = fc.constantFrom('tag', 'vmid', 'constructor', ':', ',', ';', '!', ' ', '-', '1', '*');
    fc.assert(fc.property(fc.string({ unit: piece }), (text) => acceptsOrExplains(() => parseSelector(text))));
  });

  test.each(['', ' ; ', 'tag:', 'vmid:9-1', 'type:vms'])('%j is refused', (text) => {
    expect(() => parseSelector(text)).toThrow(/^selector/);
  });
});

test('globs match as the equivalent pattern does', () => {
  fc.assert(
    fc.property(fc.stringMatching(/^[ab*?]{0,6}$/), fc.stringMatching(/^[abA]{0,6}$/), (glob, text) => {
      expect(globMatches(glob, text)).toBe(
        new RegExp(`^${glob.replaceAll('*', '.*').replaceAll('?', '.')}$`, 'i').test(text),
      );
    }),
  );
});

test('hosts read back from every form', () => {
  fc.assert(
    fc.property(
      fc.oneof(fc.domain(), fc.ipV4(), fc.constantFrom('::1', '2001:db8::5')),
      fc.integer({ min: 1, max: 65_535 }),
      (name, port) => {
        const text = formatHost({ name, port });
        for (const form of [text, `https://${text}/api2/json`, `HTTPS://${text}#v1:0:18`])
          expect(parseHost(form, 1)).toEqual({ name, port });
        expect(parseHost(name)).toEqual({ name, port: 8006 });
      },
    ),
  );
});

test('sizes read back within their rounding', () => {
  fc.assert(
    fc.property(
      fc.integer({ min: 1, max: 2 ** 50 }),
      (bytes) => Math.abs((parseSize(formatSize(bytes)) ?? 0) / bytes - 1) <= 0.05,
    ),
  );
  expect(['20G', '1.5 MiB', '4096', 'G', '-1G'].map(parseSize)).toEqual([
    20 * 2 ** 30,
    1.5 * 2 ** 20,
    4096,
    undefined,
    undefined,
  ]);
});

test('property strings give back their pairs', () => {
  const value = fc.stringMatching(/^[^,]{0,8}$/);
  fc.assert(
    fc.property(word, fc.uniqueArray(fc.tuple(word, value), { selector: ([key]) => key }), (bare, pairs) => {
      const text = [bare, ...pairs.map((pair) => pair.join('='))].join(',');
      expect([...parseProperties(text, '_')]).toEqual([['_', bare], ...pairs]);
    }),
  );
});

test('disks are found under either spelling', () => {
  fc.assert(
    fc.property(
      word,
      word,
      fc.integer({ min: 1, max: 999 }),
      fc.constantFrom('', 'file='),
      (storage, name, size, key) => {
        const volume = `${storage}:${name}`;
        expect(parseDisk('scsi1', `size=${size}G,${key}${volume}`)).toEqual({
          key: 'scsi1',
          volume,
          storage,
          bytes: size * 2 ** 30,
          role: 'data',
        });
      },
    ),
  );
});

test('task ids give back their parts, and nothing else passes for one', () => {
  const hex = (value: number) => value.toString(16).toUpperCase().padStart(8, '0');
  fc.assert(
    fc.property(word, fc.nat(), word, fc.constantFrom('', '100'), word, (node, started, type, id, user) => {
      const upid = `UPID:${node}:${hex(1)}:${hex(2)}:${hex(started)}:${type}:${id}:${user}@pve!t:`;
      expect(parseUpid(upid)).toEqual({ node, started, type, id, user: `${user}@pve!t` });
      for (const broken of [upid.slice(0, -1), `${upid}/x`, upid.replace('@', '/../')])
        expect(parseUpid(broken)).toBeUndefined();
    }),
  );
});

test('a value stays one segment of a path', () => {
  fc.assert(
    fc.property(anyText, (value) => {
      expect(path`/a/${value}/b`.split(/[/?#]/).map(decodeURIComponent)).toEqual(['', 'a', value, 'b']);
    }),
  );
});

test('no escape survives stripping, and text without one is kept', () => {
  const hostile = fc.string({ unit: fc.constantFrom('\x1b', '[', ']', '0', ';', 'm', '\x07', '\x9b', '\\', 'a') });
  fc.assert(fc.property(hostile, (text) => !/[\x1b\x07\x9b]/.test(stripTerminalEscapes(text))));
  fc.assert(
    fc.property(fc.string({ unit: 'grapheme' }), (text) => stripTerminalEscapes(`${text}\r\n\t`) === `${text}\r\n\t`),
  );
});

test('clipping keeps both ends and splits no character', () => {
  fc.assert(
    fc.property(
      fc.string({ unit: fc.constantFrom('a', '🎉'), minLength: 60, maxLength: 90 }),
      fc.nat(40),
      (text, room) => {
        const [head = '', tail = ''] = clip(text, room).split(CUT_MARK);
        expect([text.startsWith(head), text.endsWith(tail), head.length + tail.length <= room]).toEqual([
          true,
          true,
          true,
        ]);
        expect(Buffer.from(head + tail).toString()).toBe(head + tail);
      },
    ),
  );
});

test("the agent's output is the same text, or base64 of the same bytes", () => {
  fc.assert(
    fc.property(fc.string({ unit: 'grapheme' }), fc.uint8Array(), (text, noise) => {
      expect(decodeStream(Buffer.from(text), String)).toEqual({ text, binary: false, cut: false });
      const bytes = Buffer.from([...noise, 0xff]);
      expect(decodeStream(bytes, String)).toEqual({
        text: bytes.toString('base64'),
        readable: expect.stringContaining('\ufffd'),
        binary: true,
        cut: false,
      });
    }),
  );
});

test("any error reply becomes a failure, and only a proxy's leaves the outcome open", () => {
  fc.assert(
    fc.property(
      fc.constantFrom(400, 401, 403, 500, 501, 502, 595, 596, 597),
      anyText,
      fc.oneof(anyText, fc.json()),
      (status, reason, body) => {
        const deliveryOf = (text) => failureOf({ status, reason, body: text, headers: {} }, '/x', 'a@pve').delivery;
        const ofProxmox = status === 595 ? 'unsent' : status > 501 ? 'unknown' : 'refused';
        expect(deliveryOf(JSON.stringify({ data: null, message: body }))).toBe(ofProxmox);
        // Any other body may be a gateway's, whose 5xx says nothing of the request's fate.
        expect(status < 500 ? ['refused'] : [ofProxmox, 'unknown']).toContain(deliveryOf(body));
      },
    ),
  );
});

test('any arguments are accepted or explained, by every tool', { tags: 'slow' }, () => {
  for (const tool of TOOLS) {
    const name = fc.constantFrom(...Object.keys(tool.input.shape), '__proto__', 'toString');
    fc.assert(
      fc.property(fc.dictionary(name, fc.oneof(fc.jsonValue(), fc.json())), (args) =>
        acceptsOrExplains(() => parseInput(tool.input, args)),
      ),
    );
  }
});
