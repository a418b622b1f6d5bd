import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { findSecrets, redactArgv, redactText } from '../../src/core/secrets.ts';
import { quote } from '../../src/core/text.ts';
import { unixArgv } from '../../src/features/commands/agent-exec/launcher.ts';
import { windowsArgv } from '../../src/features/commands/agent-exec/windows.ts';
import { redactCommand, redactConfigFile } from '../../src/guard/encoded-secrets.ts';
import { restoreSecrets } from '../../src/guard/hidden-lines.ts';
import { filesIn } from '../support/state-files.ts';

/** `§` is where the secret goes. */
const SHAPES = [
  'Password: §',
  'intro\r\nPassword: §\r\noutro',
  'password:§',
  'Root password: §',
  'Password for admin: §',
  'Password (root): §',
  'password = §',
  'the password is §',
  'user: root, pass: § (rotate it)',
  'user/pass: §',
  'PW: §',
  'rootpw: §',
  '- **Password:** §',
  '**Password**: `§`',
  '> _Password_: §',
  '<b>Password:</b> §<br>',
  'Password:\n§\n\nnext',
  '| Password | § |',
  '| User | Password | Role |\n|---|---|---|\n| root | § | admin |',
  'Passwort: §',
  'Mot de passe : §',
  'Contraseña: §',
  'Пароль: §',
  '密码：§',
  'API key: §',
  'Token: §',
  'client_secret: "§"',
  '{"user":"a","password":"§","port":1}',
  '{"apiKey": "§"}',
  'Server=db;Password=§;Database=shop',
  'PGPASSWORD=§ psql -c "select 1"',
  "MYSQL_PWD='§' mysql",
  'export X_SECRET=§; ./run',
  'export AWS_SECRET_ACCESS_KEY="§"',
  'STRIPE_KEY=§',
  'DB_PASSWORD_PROD=§',
  'DB_PASS=§ && make',
  'echo "DB_PASSWORD=§" >> .env',
  'docker run -e POSTGRES_PASSWORD=§ postgres',
  'app --password=§ --verbose',
  'app --password § --verbose',
  'app --api-key "§"',
  'k3s agent --token §',
  'mysql -u root -p§ shop',
  "mysqldump -p'§' shop",
  'sshpass -p § ssh -p 22 host',
  'curl -fsS -u admin:§ https://example.test/',
  "curl --user 'admin:§' https://example.test/",
  'curl -H "Authorization: Bearer §" https://example.test/',
  "curl -H 'X-Api-Key: §' https://example.test/",
  'redis-cli -a § ping',
  'docker login -u me -p § registry.example.test',
  'echo root:§ | chpasswd',
  'echo "root:§" | sudo chpasswd -e',
  "chpasswd <<< 'root:§'",
  'chpasswd <<EOF\nroot:§\nEOF',
  'echo § | passwd --stdin root',
  'echo § | docker login --password-stdin',
  'htpasswd -bc .htpasswd admin §',
  'openssl rsa -passin pass:§',
  'net user admin § /add',
  'ConvertTo-SecureString "§" -AsPlainText',
  "CREATE USER a IDENTIFIED BY '§';",
  "ALTER USER a WITH PASSWORD '§';",
  'https://example.test/?token=§&page=2',
  'lxc.environment: §',
  'lxc.environment = §',
  'lxc.environment.runtime: §',
  '-----BEGIN OPENSSH PRIVATE KEY-----\n§\n-----END OPENSSH PRIVATE KEY-----\nnext',
  '-----BEGIN PRIVATE KEY-----\n§',
];

const INNOCENT = [
  'PasswordAuthentication no',
  "sed -i 's/^#PasswordAuthentication yes/PasswordAuthentication no/' /etc/ssh/sshd_config",
  'ssh -o PasswordAuthentication=no -p 2222 host',
  'passwd: files',
  'passwd:         files systemd',
  'passwd: password updated successfully',
  'cat /etc/passwd: no such file',
  'ops ALL=(root) NOPASSWD: /usr/sbin/pct exec *',
  'lock_passwd: false',
  'Password: see the vault',
  'The password is stored elsewhere.',
  'password: value must have a minimum length of 5',
  'invalid token: expected a number',
  'root@pam!token: 2026-01-01 is over',
  'UPID:secret:0000AB12:00ABCDEF:6650F000:qmstart:120:root@pam!token:',
  'secret:vm-120-disk-0,size=8G',
  'db-pass:backup/vzdump-qemu-120.vma.zst',
  'repeat the call with confirm "k3j2h4g5f6d7s8a9"',
  'ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIPassword0123456789 me@example.test',
  'SSH_KEY=~/.ssh/id_ed25519',
  'DEPLOY_KEY=/etc/deploy/key.pem',
  '-----BEGIN PUBLIC KEY-----\nMFkwEwYHKoZIzj0CAQYI\n-----END PUBLIC KEY-----',
  'PASSWORD_FILE=/run/secrets/db',
  'PWD=/root',
  'PGPASSWORD="$DB_PASSWORD" psql',
  'PASSWORD=$(openssl rand -hex 16)',
  'read -p "Password: " answer; echo "thanks"',
  'grep "password=" app.conf; echo "done"',
  'adduser --disabled-password deploy',
  'mysql -u root -p shop',
  'mkdir -p /srv/app',
  'Pass 1: Checking inodes',
  'bypass: enabled',
  'max_tokens=4096',
  'env: production',
  'ssh://git@example.test',
];

const secret = fc.stringMatching(/^Zq[A-Za-z0-9]{6,30}7$/);
const filled = (shape: string, value: string) => shape.replace('§', () => value);

describe('a text', () => {
  test.each(SHAPES)('%j loses its secret and nothing else', (shape) => {
    const clean = filled(shape, '[redacted]');
    fc.assert(
      fc.property(secret, (value) => redactText(filled(shape, value)) === clean),
      { numRuns: 10 },
    );
    expect(redactText(clean)).toBe(clean);
    expect(redactText(JSON.stringify(clean))).toBe(JSON.stringify(clean));
  });

  test.each(INNOCENT)('%j stays as it is', (text) => expect(redactText(text)).toBe(text));

  test.each([
    ['Password: correct horse battery staple', 'Password: [redacted]'],
    ['Password: $ecret&"odd"', 'Password: [redacted]'],
    ['Secret: my long phrase', 'Secret: [redacted]'],
    ['Password: Password 1', 'Password: [redacted]'],
    ['DB_PASSWORD=a&b;c|d', 'DB_PASSWORD=[redacted]'],
    [`PGPASSWORD='it'\\''s me' psql`, "PGPASSWORD='[redacted]' psql"],
    ['app --password "a \\" b" x', 'app --password "[redacted]" x'],
    ['echo password: hunter2; reboot', 'echo password: [redacted]; reboot'],
    [`use ghp_${'a1'.repeat(18)} there`, 'use [redacted] there'],
    ['docker run -e "DB_PASSWORD=a b" app', 'docker run -e "DB_PASSWORD=[redacted]" app'],
    ['sh -c "DB_PASSWORD=a1 app"', 'sh -c "DB_PASSWORD=[redacted] app"'],
    ['postgres://app:hunter2@db/shop', 'postgres://[redacted]@db/shop'],
    ['https://me:p@ss@example.test/', 'https://[redacted]@example.test/'],
  ])('%j becomes %j', (text, clean) => expect(redactText(text)).toBe(clean));

  test('loses every secret among other lines, and a second pass changes nothing', () => {
    const line = fc.oneof(fc.constantFrom(...SHAPES.slice(0, -1)), fc.constantFrom(...INNOCENT));
    fc.assert(
      fc.property(fc.array(line, { maxLength: 8 }), secret, (lines, value) => {
        const clean = redactText(lines.map((each) => filled(each, value)).join('\n\n'));
        expect(clean).not.toContain(value);
        expect(redactText(clean)).toBe(clean);
      }),
    );
  });

  test('is redacted before it is cut for a message', () => {
    expect(quote(`${'x'.repeat(90)}; echo root:hunter2hunter2hunter2 | chpasswd`)).not.toContain('hunter');
  });

  test('of our own is never taken for a secret', () => {
    const messages = filesIn('src')
      .filter((file) => file.endsWith('.ts') && !/secret|redaction|\/sim\//.test(file))
      .flatMap((file) => [...readFileSync(file, 'utf8').matchAll(/(['`])([\w$][^'`\n]* [^'`\n]* [^'`\n]*\.)\1/g)])
      .map(([, , text = '']) => text.replace(/\$\{[^}]*\}/g, 'web-a'));
    expect(messages.length).toBeGreaterThan(200);
    expect(messages.filter((text) => redactText(text) !== text)).toEqual([]);
  });

  test('of any repeated piece is searched in time, which only a linear search is', { tags: 'slow' }, () => {
    const pieces = [...SHAPES, ...INNOCENT].flatMap((text) => [text.split('§')[0] ?? '', text.slice(0, 9)]);
    const odd = ['password', 'password=$(', 'token: "', ' ', '\n', '|', '\\', 'eyJ', 'a', '://', 'pw=/a', '\0'];
    for (const piece of new Set([...odd, ...pieces].filter(Boolean))) {
      const text = `password=${piece.repeat((odd.includes(piece) ? 400_000 : 30_000) / piece.length)}`;
      for (const [start, end] of findSecrets(text).slice(0, 3)) expect(start).toBeLessThan(end);
    }
  });
});

describe('an argv', () => {
  const COMMANDS = [
    ['app', '--password=§', 'x'],
    ['app', '--password', '§', 'x'],
    ['env', 'PGPASSWORD=§', 'psql'],
    ['mysql', '-u', 'root', '-p§', 'shop'],
    ['sshpass', '-p', '§', 'ssh', 'host'],
    ['curl', '-u', 'admin:§', 'https://example.test/'],
    ['net', 'user', 'admin', '§', '/add'],
  ];
  const awkward = fc.stringMatching(/^Zq[ -~äß€]{0,12}Yx7$/);

  test.each(COMMANDS.map((argv) => [argv]))('%j loses a whole argument, also once it is wrapped', (argv) => {
    fc.assert(
      fc.property(awkward, (value) => {
        const given = argv.map((argument) => filled(argument, value));
        const clean = argv.map((argument) => filled(argument, '[redacted]'));
        expect(redactArgv(given)).toEqual(clean);
        expect(redactCommand(unixArgv(given))).toEqual(unixArgv(clean));
        const onWindows = redactCommand(windowsArgv([...given, 'é']));
        expect(onWindows.at(-1)).toBe('[redacted]');
      }),
    );
  });

  test('keeps the rest of a shell line', () => {
    expect(redactArgv(['sh', '-c', 'PGPASSWORD=x1 psql shop'])).toEqual([
      'sh',
      '-c',
      'PGPASSWORD=[redacted] psql shop',
    ]);
  });

  test('without a secret is journalled as it was sent', () => {
    for (const sent of [unixArgv(['echo', 'é\\']), windowsArgv(['echo', 'é'])])
      expect(redactCommand(sent)).toEqual(sent);
  });
});

test('a config file loses the secrets in its encoded notes, and keeps its other lines', () => {
  const file = (secret: string) => `#caf%C3%A9\n#Contrase%C3%B1a%3A ${secret}\ncores: 2\n#qmdump#map:scsi0:a:b:raw:\n`;
  expect(redactConfigFile(file('a%3Ab'))).toBe(file('[redacted]'));
});

describe('an edit of redacted notes', () => {
  test('gets its secrets back, whatever is added around them', () => {
    fc.assert(
      fc.property(fc.constantFrom(...SHAPES.slice(0, -1)), secret, (shape, value) => {
        const notes = filled(shape, value);
        expect(restoreSecrets(`# Top\n\n${redactText(notes)}\n\nmore`, notes)).toBe(`# Top\n\n${notes}\n\nmore`);
      }),
    );
  });

  const TWO = 'db\nPassword: one\nweb\nPassword: two';
  test.each([
    ['reordered', 'web\nPassword: [redacted]\ndb\nPassword: [redacted]', TWO],
    ['one of two alike', 'web\nPassword: [redacted]', TWO],
    ['reworded', 'Root password: [redacted]', 'Password: one'],
    ['parted from its label', '[redacted]', 'Password:\none'],
  ])('is refused if a hidden line is %s', (_how, edited, notes) => {
    expect(restoreSecrets(edited, notes)).toBeUndefined();
  });
});
