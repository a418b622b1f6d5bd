import { isPlaceholder, matchAt, restOfArgument, type Span, valueAt } from './secret-values.ts';

const PASSWORD =
  'pass(?:word|wd|wort|phrase)|kennwort|mot de passe|contrase[ñn]a|senha|wachtwoord|lösenord|adgangskode|salasana|hasło|heslo|пароль|密码|密碼|パスワード|비밀번호' +
  '|(?<![a-z])(?:mdp|(?:db|root|admin|user|bind|ssh|store|key|require)?(?:pass|pwd?))';
const KEY =
  'secret|token|(?<![a-z])psk|credentials?|(?:api|access|secret|private|auth|licen[cs]e|shared|master|encryption|recovery|signing|app)[-_ ]?key|(?<=[a-z]_)key';

/** A name that ends in one of the words, perhaps with a suffix such as `_PROD`. */
const NAME = new RegExp(
  `(?:(${PASSWORD})|${KEY})(\\d{0,2}(?:_[a-z\\d]{1,20}){0,2})(?![\\p{L}\\p{N}-]|_[a-z\\d])`,
  'giu',
);
const ABOUT_A_SECRET =
  /_(?:file|path|dir|id|name|ur[il]|len|min|max|age|days|warn|policy|auth|expir|ttl|time|env|command|cmd|type|required|enabled|encryption|hint|prompt|sha|size|method|check)/i;
const INNOCENT_NAME =
  /(?:[!@/][\w.-]*|(?:^|\W)(?:nopasswd|(?:public|pub|ssh|host|primary|foreign|sort|gpg)_key|-(?:no|ask|disabled|generate|with|skip)-[\w-]*))$/i;

const MARKUP = String.raw`(?:[*_\x60]{1,3}|</\w{1,6}>){0,2}`;
const FOR_WHOM = String.raw`(?: (?:for|of|für|de|du|para) [^\s:=]{1,40}(?: [^\s:=]{1,40})?| ?\([^()\n]{1,40}\))?`;
const SEPARATOR = new RegExp(
  String.raw`${FOR_WHOM}(?:\\?["']\]?)?${MARKUP}[ \t]{0,40}(=>|:=|[:：]|=(?!=)|(?<= )(?:is:?|->|[-–→])(?= ))(?:${MARKUP}(?=\s))?([ \t\u00a0]{0,40})`,
  'y',
);
/** What may stand before a label that begins its line: list marks, markup and a few words. */
const LINE_START =
  /(?:^|[\n\0])(?:[\s>#*+_`-]|<\w{1,6}>|\d{1,2}\. )*(?:[\p{L}\p{N}_.-]+[ /]){0,3}[*`]{0,2}[\p{L}\p{N}_.-]*$/u;
/** A value that stands alone on a line below its label. */
const BELOW =
  /(?:[|>]-?)?(?:\r?\n){1,2}(?:```\w{0,10}\r?\n)?[ \t]{0,40}(?=[^\s#-]\S{0,200}(?<!:)[ \t]{0,9}(?:[\r\n]|$))/y;

/** Values that are not secrets, as in `passwd: files` and Proxmox's `password: value must have…`. */
const NO_VALUE =
  /(?:true|false|yes|no|on|off|none|null|unset|required|optional|string|[01]|[-|>{[…])(?=["'`,;.]?(?:[\r\n\0]|$))|(?:true|false|null)\b|(?:files|compat|sss)(?:\s|$)|(?:property|value|invalid|missing|must|not (?:set|needed|allowed|found|valid)|no such|type check|format error|see|stored|authentication|password (?:updated|unchanged)|permission|expected|unable|cannot) |(?:ssh|ecdsa)-\S{1,40} AAAA|-----BEGIN/iy;
const PATH = /^[~.]{0,2}(?:\/[\w.@-]+)+\/?$/;
const SCRIPT_OPTION = /[\0 ](?:-\w{0,5}c|\/c|-command)(?:\0--)?(?:\0| \\?["'])$/i;

/** Tells a generated value from the next word of a sentence. */
function looksGenerated(word: string): boolean {
  return word.length >= 6 && /^\S+$/.test(word) && (word.length >= 16 || /\d|[a-z][A-Z]/.test(word));
}

interface Label {
  /** A little of the text before the whole name. */
  lead: string;
  name: string;
  end: number;
  isPassword: boolean;
  beginsLine: boolean;
}

function afterOption(text: string, { name, end }: Label): Span | undefined {
  const gap = name.startsWith('-') ? matchAt(/(?:\0|[ \t]{1,9}(?:\\\n[ \t]{0,40})?)(?![-<>|&;])/y, text, end) : null;
  return gap ? valueAt(text, end + gap[0].length, gap[0] === '\0' ? 'argument' : 'word') : undefined;
}

/** The value after a label, and whether it is a secret. Other values are skipped too, which keeps the search linear. */
function valueAfter(text: string, label: Label): { span: Span; isSecret: boolean } | undefined {
  const { lead, name, end, isPassword, beginsLine } = label;
  const [whole, sign = '', space] = matchAt(SEPARATOR, text, end) ?? [];
  if (whole === undefined || (name.startsWith('-') && whole !== '=' && /^\s/.test(whole))) {
    const span = afterOption(text, label);
    return span && { span, isSecret: isPassword || !PATH.test(text.slice(...span)) };
  }
  const isAssignment = sign === '=' && !whole.startsWith(' ');
  const isField = /^\\?["']/.test(whole);
  if (isAssignment && space && !beginsLine) return undefined;
  // A storage may be called "secret", and its volumes then begin with "secret:".
  if (sign === ':' && !space && !isField && !/^[\r\n]/.test(text.slice(end + whole.length, end + whole.length + 1)))
    if (!isPassword || /[-_.]|^pass$/.test(name) || lead.endsWith(':')) return undefined;
  const below = beginsLine && !isAssignment ? matchAt(BELOW, text, end + whole.length) : null;
  const at = end + whole.length + (below?.[0].length ?? 0);
  if (matchAt(NO_VALUE, text, at)) return undefined;
  const isProse = /^(?:is|[-–])$/.test(sign);
  const span =
    isAssignment && !isField && !SCRIPT_OPTION.test(lead)
      ? restOfArgument(text, at, lead)
      : valueAt(text, at, beginsLine && !isAssignment && !isProse ? 'line' : 'word');
  if (!span) return undefined;
  const value = text.slice(...span);
  if (PATH.test(value) && (!isPassword || /^(?:old)?pwd$/i.test(name))) return { span, isSecret: false };
  if (/^pass$/i.test(name) && /^\d{1,3}(?!\w)/.test(value)) return { span, isSecret: false };
  const isCertain =
    span[0] > at ||
    (!isProse && (isPassword || sign !== ':' || (beginsLine && (!/\s/.test(value) || !/\w +\W*$/.test(lead)))));
  return { span, isSecret: isCertain || looksGenerated(/^\S*/.exec(value)?.[0] ?? '') };
}

/** Values that follow a name for a secret: `Password: x`, `DB_PASSWORD=x`, `"token": "x"`, `--password x`. */
export function* labelledSecrets(text: string): Generator<Span> {
  let from = 0;
  for (let found = matchAt(NAME, text, from); found; found = matchAt(NAME, text, from)) {
    const [word, password, suffix = ''] = found;
    from = found.index + word.length;
    if (ABOUT_A_SECRET.test(suffix) || !(matchAt(SEPARATOR, text, from) || /[\0 \t]/.test(text[from] ?? ''))) continue;
    const before = text.slice(Math.max(0, found.index - 60), found.index);
    const prefix = /(?<![\w.-])[\w.-]*$/.exec(before)?.[0] ?? '';
    const lead = before.slice(0, before.length - prefix.length);
    const isUserAndPassword = /(?:user(?:name)?|login) ?\/$/i.test(lead);
    if (!isUserAndPassword && INNOCENT_NAME.test(lead.slice(-1) + prefix + word)) continue;
    const beginsLine = LINE_START.test(found.index > 60 ? `:${before}` : before);
    const value = valueAfter(text, { lead, name: prefix + word, end: from, isPassword: !!password, beginsLine });
    if (value?.isSecret) yield value.span;
    from = Math.max(from, value?.span[1] ?? 0);
  }
}

const HEADING = new RegExp(`^[\\s*_\`]*(?:\\w+ )?(?:${PASSWORD}|${KEY})[\\s*_\`:]*$`, 'iu');

/** The cells of a Markdown table that are below or beside a name for a secret. */
export function* tabledSecrets(text: string): Generator<Span> {
  let columns: number[] = [];
  let previousEnd = 0;
  for (const { 0: row, index } of text.matchAll(/^[ \t]{0,8}\|.*/gm)) {
    if (index > previousEnd + 2) columns = [];
    previousEnd = index + row.length;
    const cells = [...row.matchAll(/\|([^|]*)/g)].slice(0, 30);
    const named = cells.flatMap(([, cell = ''], column) => (cell.length < 60 && HEADING.test(cell) ? column : []));
    if (matchAt(/\r?\n[ \t]{0,8}\|[ :]{0,3}-/y, text, previousEnd)) {
      columns = named;
      continue;
    }
    for (const column of [...columns, ...named.map((each) => each + 1)]) {
      const [cell, offset] = [cells[column]?.[1] ?? '', cells[column]?.index ?? 0];
      const start = index + offset + 1 + cell.length - cell.trimStart().length;
      if (/[^\s:-]/.test(cell) && !isPlaceholder(text, start)) yield [start, start + cell.trim().length];
    }
  }
}
