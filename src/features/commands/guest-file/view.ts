import { plural, quote, withoutBareReturns } from '../../../core/text.ts';
import { readableText } from '../../../jobs/command-output.ts';
import { hint, verbatim } from '../../../toolkit/blocks.ts';
import { guestLine } from '../../../toolkit/format.ts';
import { defineView } from '../../../toolkit/view.ts';
import { fileFields } from './guest-file.ts';

export const view = defineView(fileFields, {
  verbatim: ['content', 'content_text'],
  blocks(result) {
    const { path, size, content, content_text, encoding, offset = 0, next_offset } = result;
    const file = `${quote(path)}, ${size === undefined ? 'size unknown' : plural(size, 'byte')}`;
    if (content === undefined) return [`${guestLine(result)}: wrote ${file}`];
    const facts = [
      file,
      offset > 0 && `from offset ${offset}`,
      content === '' && 'nothing to read',
      content && encoding === 'base64' && 'as base64',
      content && encoding === 'utf8' && !content.endsWith('\n') && 'no final newline',
    ];
    const readable = content_text
      ? [
          hint(
            'In content_text, the bytes that are not UTF-8 text are replaced, so writing it back would damage them.',
          ),
          'content_text:',
          verbatim(withoutBareReturns(content_text)),
        ]
      : [];
    return [
      `${guestLine(result)}: ${facts.filter(Boolean).join(', ')}`,
      ...(content ? [verbatim(content)] : []),
      ...readable,
      ...(next_offset === undefined
        ? []
        : [hint(`The file goes on. For more, repeat the call with offset ${next_offset}.`)]),
    ];
  },
  shrink(result, room) {
    const { content = '', encoding, offset = 0 } = result;
    // The cut must not split a base64 group or a surrogate pair.
    const kept = content.slice(0, 4 * Math.ceil(room / 4)).replace(/[\ud800-\udbff]$/, '');
    if (kept === content) return { kept: result };
    const bytes = Buffer.from(kept, encoding);
    const content_text = result.content_text && readableText(bytes);
    return { kept: { ...result, content: kept, content_text, next_offset: offset + bytes.length } };
  },
});
