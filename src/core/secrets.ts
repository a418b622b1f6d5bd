import { labelledSecrets, tabledSecrets } from './secret-labels.ts';
import { isPlaceholder, REDACTED, restOfArgument, type Span } from './secret-values.ts';

export { REDACTED };

/** Each pattern's one group is the secret. */
const FORMS: RegExp[] = [
  // A URL's password, or a user name long enough to be a token.
  /:\/\/([^\s/@:\0]{0,200}:[^\s/\0]{0,2000}|[^\s/@:\0]{20,2000})@/dg,
  /[?&][\w-]{0,30}(?:token|sig|signature|key|secret|password|credential)=([^\s&'"\\\0]+)/dgi,
  /^[ \t#-]{0,8}(?:lxc\.environment[.\w]{0,10}[ \t]{0,9}(?:[:=]|%3A)|env:(?=[ \t]{0,9}\w{1,200}=))[ \t]{0,9}(\S.*)/dgm,
  // The key may be cut short, quoted as JSON, or percent-encoded.
  /-----BEGIN[ A-Z\d%]{1,40}KEY(?: BLOCK)?-----(?<=PRIVATE.{4,20})(?:\s|\\[rn]|%0[AD]){0,80}(?![\s\\%])((?:(?!-----)[\w\s+/=:,.@()\\%#>-]){0,20000}[\w+/=])/dg,
  /\b(?:authorization["']?[:=] ?["']?(?:(?:bearer|basic|token|digest|apikey) |(?=[\w+/=.-]{16}))|bearer (?=[\w.~+/-]{0,40}\d)(?=\S{12}))(?!P(?:VE|BS)API|TOKEN\b)([^\s'"\\\0]+)/dgi,
  /\b((?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|sk-(?:ant|proj)-|[sr]k_live_|tskey-|hvs\.|AGE-SECRET-KEY-)[\w-]{16,}|sk-[A-Za-z\d]{32,}|AKIA[A-Z\d]{16}\b|AIza[\w-]{35})/dg,
  /(?<![\w-])(eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]+)/dg,
  /(\$(?:[156y]|2[aby]|apr1)\$[\w./=$]{20,})/dg,
  // What is piped to a program that reads a password.
  /\b(?:echo|printf) (?:-[neE]{1,3} )?(?:\\?["'])?(?:[\w.$-]{1,40}:)?([^|\n\0]{1,300}?|(?<=['"][\w.:$-]{0,41})[^'"\0]{1,300})(?:\\?["'])? {0,3}\| {0,3}(?:sudo )?(?:[\w/]{0,20}(?:chpasswd|passwd|cryptsetup)\b|sudo -S|[^|\n\0]{1,100}--password-stdin)/dg,
  /\bchpasswd[^\n<\0]{0,20}<<-? ?['"]?\w{1,20}['"]?\r?\n[ \t]{0,9}[\w.-]{1,40}:([^\n\0]+(?:\n[ \t]{0,9}[\w.-]{1,40}:[^\n\0]+){0,100})/dg,
  /\bchpasswd[^\n<\0]{0,20}<<< ?(?:\\?["'])?[\w.-]{1,40}:((?<=['"][\w.-]{1,40}:)[^'"\n\0]+|[^\s\0]+)/dg,
];

const GAP = String.raw`[ \t\0]{1,9}`;

/** The start of a command, up to where one of its options takes a value. */
function option(programs: string, flag: string): RegExp {
  return new RegExp(
    String.raw`\b(?:${programs})(?:\.exe)?(?=[ \t\0])(?:\\\n|[^\n;|&]){0,300}?[ \t\0]["']?${flag}`,
    'g',
  );
}

/** Patterns for the text just before a secret. `-p` means a password to only some programs. */
const LEADS: RegExp[] = [
  option('mysql[a-z_]{0,12}|mariadb[a-z-]{0,12}|7z[az]?', String.raw`-p(?![\s\0])`),
  option('mongo[a-z]{0,8}|useradd|usermod|(?:docker|podman|helm|az|oc)[ \\0]login', `-p${GAP}`),
  option('ipmitool|sqlcmd|zip|unzip|mosquitto_[ps]ub', `-P${GAP}`),
  option('redis-cli', `-a${GAP}`),
  option('ldap[a-z]{3,8}', `-w${GAP}`),
  option('curl', String.raw`(?:-[a-zA-Z]{0,6}[uU]|--(?:proxy-)?user)[ \t\0=]{0,9}(?=\\?["']?[^\s:\0]{0,100}:)`),
  option('smbclient|rpcclient', String.raw`(?:-U|--user)[ \t\0=]{0,9}(?=\\?["']?[^\s%\0]{1,100}%)`),
  option('openssl', '(?=["\']?pass:)'),
  /\bsshpass[ \t\0]{1,9}(?:-v[ \t\0])?-p[ \t\0]{0,9}/g,
  /\bhtpasswd(?:[ \0]-\w{1,5}){0,3}[ \0]-\w{0,4}b\w{0,4}(?:[ \0]-\w{1,5}){0,3}(?:[ \0][^\s\0]{1,200}){2}[ \0]/g,
  /\bnet(?:\.exe)?[ \0]user[ \0][^\s\0]{1,100}[ \0](?![/*])/gi,
  /\bConvertTo-SecureString(?: -(?:String|AsPlainText|Force)){0,3} (?!-)/gi,
  /\b(?:identified (?:with \w{1,40} )?by |(?:with|encrypted|login|(?:user|role) \S{1,60}) password |password\()(?=\\?["'])/gi,
];

function* ledSecrets(text: string, lead: RegExp): Generator<Span> {
  const namesUser = /curl|smbclient|openssl/.test(lead.source);
  lead.lastIndex = 0;
  for (let found = lead.exec(text); found; found = lead.exec(text)) {
    const span = restOfArgument(text, lead.lastIndex, found[0].replace(/-[\w-]{1,20}=?$/, ''));
    if (!span) continue;
    const start = span[0] + (namesUser ? text.slice(...span).search(/[:%]/) + 1 : 0);
    lead.lastIndex = span[1];
    if (!isPlaceholder(text, start)) yield [start, span[1]];
  }
}

/** A quick test that spares most text the full search. */
const HINT =
  /[?&$|\0\x80-\uffff]|:\/\/|[ \t]-|pass|pw|mdp|secret|token|key|psk|credential|kennwort|contrase|senha|woord|adgangskode|salasana|heslo|env|auth|bearer|identified|net(?:\.exe)?\suser|gh[pousr]_|github_pat|k_live|xox|\bsk-|glpat|hvs\.|AKIA|AIza|eyJ/i;

function candidatesIn(text: string): Span[] {
  const formed = FORMS.flatMap((form) => [...text.matchAll(form)].map((match): Span => match.indices?.[1] ?? [0, 0]));
  return [
    ...formed.filter(([start]) => !isPlaceholder(text, start)),
    ...LEADS.flatMap((lead) => [...ledSecrets(text, lead)]),
    ...labelledSecrets(text),
    ...tabledSecrets(text),
  ];
}

/** The positions of the secrets in a text, sorted and not overlapping. */
export function findSecrets(text: string): Span[] {
  if (text.length < 4 || !HINT.test(text)) return [];
  // A backup's notes are sent and logged with their line breaks written as \n.
  const found = [...new Set([text, text.replaceAll('\\n', '\n\n')])].flatMap(candidatesIn);
  const spans: [number, number][] = [];
  for (const [start, end] of found.sort(([a], [b]) => a - b)) {
    const last = spans.at(-1);
    if (last && start <= last[1]) last[1] = Math.max(last[1], end);
    else if (start < end) spans.push([start, end]);
  }
  return spans;
}

function replaceSecrets(text: string, standIn: (secret: string) => string): string {
  let [clean, from] = ['', 0];
  for (const [start, end] of findSecrets(text)) {
    clean += text.slice(from, start) + standIn(text.slice(start, end));
    from = end;
  }
  return clean + text.slice(from);
}

/** The text without whatever has the shape of a secret. */
export function redactText(text: string): string {
  return replaceSecrets(text, () => REDACTED);
}

/** Redacts a command, in which one argument can mark the next as a secret. */
export function redactArgv(argv: readonly string[]): string[] {
  if (argv.length === 0) return [];
  const line = `\0${argv.map((argument) => argument.replaceAll('\0', ' ')).join('\0')}`;
  return replaceSecrets(line, (secret) => secret.replace(/[^\0]+/g, REDACTED))
    .split('\0')
    .slice(1);
}

/** Redacts a value before it is quoted or cut, since its secrets could not be recognized afterwards. */
export function redactValue(value: unknown): unknown {
  if (typeof value === 'string') return redactText(value);
  return Array.isArray(value) && value.every((item) => typeof item === 'string') ? redactArgv(value) : value;
}
