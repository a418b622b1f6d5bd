import { createCipheriv, randomBytes } from 'node:crypto';
import type { Duplex } from 'node:stream';
import type { SimGuest, SimScreen } from '../model/guest.ts';
import { installerScreen, pressKey } from '../model/installer.ts';
import type { SerialTerminal } from '../model/serial-terminal.ts';

const LOWER_ROW = "`1234567890-=[]\\;',./";
const UPPER_ROW = '~!@#$%^&*()_+{}|:"<>?';
const MODIFIERS = new Map([
  [0xffe1, 'shift'],
  [0xffe3, 'ctrl'],
  [0xffe9, 'alt'],
]);

/** A text-mode screen in a colour that depends on the guest, with a bar that grows with each key press. */
function plainScreen({ vmid, typed }: SimGuest): SimScreen {
  return {
    width: 720,
    height: 400,
    pixel: (x, y) => (y < 16 && x < 9 * typed.length ? 0xaaaaaa : 0x102000 + (vmid % 256)),
  };
}

/** Like QEMU with a US layout: a symbol only picks the key, and Shift decides what that types. */
function keyPressed(keysym: number, held: Set<string>): string {
  const symbol = String.fromCharCode(keysym);
  const base = LOWER_ROW[UPPER_ROW.indexOf(symbol)] ?? symbol.toLowerCase();
  const typed = held.has('shift') ? (UPPER_ROW[LOWER_ROW.indexOf(base)] ?? base.toUpperCase()) : base;
  const name = keysym < 0x80 ? typed : keysym === 0xff0d ? '\n' : `<${keysym.toString(16)}>`;
  return [...held]
    .filter((modifier) => modifier !== 'shift')
    .reduceRight((key, modifier) => `${modifier}-${key}`, name);
}

/** `vncterm` takes a symbol as it comes, and of the modifiers it knows only Control. */
function keyAtTerminal(keysym: number, held: Set<string>): string {
  if (keysym >= 0x80) return keyPressed(keysym, new Set());
  const symbol = String.fromCharCode(keysym);
  return held.has('ctrl') ? `ctrl-${symbol.toLowerCase()}` : symbol;
}

function expectedAnswer(challenge: Buffer, password: string): Buffer {
  const key = Buffer.alloc(24);
  for (let bit = 0; bit < 192; bit++) {
    const isSet = (password.charCodeAt((bit >> 3) % 8) >> (bit % 8)) & 1;
    key[bit >> 3] = (key[bit >> 3] ?? 0) | (isSet << (7 - (bit % 8)));
  }
  return createCipheriv('des-ede3-ecb', key, null).update(challenge);
}

function shorts(...values: number[]): Buffer {
  return Buffer.from(values.flatMap((value) => [(value >> 8) & 255, value & 255]));
}

/** The server side of the VNC protocol, as a generator that yields how many bytes it needs next. */
function* vncProtocol(
  guest: SimGuest,
  password: string,
  send: (bytes: Buffer) => void,
  time: () => number,
  terminal?: SerialTerminal,
): Generator<number, void, Buffer> {
  const screen = (): SimScreen =>
    terminal?.screen() ?? guest.screen ?? installerScreen(guest, time()) ?? plainScreen(guest);
  send(Buffer.from('RFB 003.008\n'));
  yield 12;
  send(Buffer.from([1, 2]));
  yield 1;
  const challenge = randomBytes(16);
  send(challenge);
  const accepted = (yield 16).equals(expectedAnswer(challenge, password));
  send(shorts(0, Number(!accepted)));
  if (!accepted) return;
  yield 1;
  let { width, height } = screen();
  let format: Buffer = Buffer.from([32, 24, 0, 1, 0, 255, 0, 255, 0, 255, 16, 8, 0, 0, 0, 0]);
  send(Buffer.concat([shorts(width, height), format, shorts(0, 4), Buffer.from('QEMU')]));

  const held = new Set<string>();
  for (;;) {
    const type = (yield 1).readUInt8();
    if (type === 0) {
      format = (yield 19).subarray(3);
    } else if (type === 2) {
      yield 4 * (yield 3).readUInt16BE(1);
    } else if (type === 4) {
      const event = yield 7;
      const [down, keysym] = [event.readUInt8() === 1, event.readUInt32BE(3)];
      const modifier = MODIFIERS.get(keysym);
      if (modifier) held[down ? 'add' : 'delete'](modifier);
      else if (down && terminal) terminal.press(keyAtTerminal(keysym, held));
      else if (down) pressKey(guest, keyPressed(keysym, held), time());
    } else if (type === 3) {
      yield 9;
      const now = screen();
      const resized = now.width !== width || now.height !== height;
      ({ width, height } = now);
      send(
        Buffer.concat([
          shorts(0, 1, 0, 0, width, height),
          resized ? shorts(-1, -223) : Buffer.concat([shorts(0, 0), pixelsOf(now, format)]),
        ]),
      );
    } else {
      return;
    }
  }
}

function pixelsOf(screen: SimScreen, format: Buffer): Buffer {
  const [red = 0, green = 0, blue = 0] = format.subarray(10);
  const pixels = Buffer.alloc(screen.width * screen.height * 4);
  for (let at = 0; at < pixels.length / 4; at++) {
    const colour = screen.pixel(at % screen.width, Math.floor(at / screen.width));
    pixels.writeInt32LE(
      (((colour >> 16) & 255) << red) | (((colour >> 8) & 255) << green) | ((colour & 255) << blue),
      at * 4,
    );
  }
  return format[2] ? pixels.swap32() : pixels;
}

/** Emulates a VM's VNC server on a connection. */
export function serveVnc(
  guest: SimGuest,
  password: string,
  connection: Duplex,
  terminal?: SerialTerminal,
  time: () => number = Date.now,
): void {
  const conversation = vncProtocol(guest, password, (bytes) => connection.write(bytes), time, terminal);
  let wanted = conversation.next();
  let buffered = Buffer.alloc(0);
  connection.on('data', (chunk: Buffer) => {
    buffered = Buffer.concat([buffered, chunk]);
    while (!wanted.done && buffered.length >= wanted.value) {
      const message = buffered.subarray(0, wanted.value);
      buffered = buffered.subarray(wanted.value);
      wanted = conversation.next(message);
    }
    if (wanted.done) connection.end();
  });
}
