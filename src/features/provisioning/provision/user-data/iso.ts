// Writes ISO 9660 (ECMA-119) with Joliet names, for a few files in the root folder.

const SECTOR = 2048;
const FIRST_DESCRIPTOR = 16;
/** After three descriptors, each of the two trees has two path tables and its root folder. */
const FIRST_TREE = FIRST_DESCRIPTOR + 3;
const FIRST_FILE = FIRST_TREE + 6;
/** Some drivers read ahead, and fail at the end of a small disc. */
const PADDING = 150;

/** A fixed date, 1 January 2000, so that a resumed job builds the same bytes. */
const RECORDED = [100, 1, 1, 0, 0, 0, 0];

interface Extent {
  sector: number;
  size: number;
}

interface Tree {
  type: number;
  escape: string;
  encode(text: string): Buffer;
  fileName(name: string): string;
}

const PRIMARY: Tree = {
  type: 1,
  escape: '',
  encode: (text) => Buffer.from(text, 'ascii'),
  fileName: (name) => `${name.toUpperCase().replace(/\W/g, '_')}.;1`,
};

const JOLIET: Tree = {
  type: 2,
  escape: '%/E',
  encode: (text) => Buffer.from(text, 'utf16le').swap16(),
  fileName: (name) => name,
};

/** The format stores most numbers twice, in both byte orders. */
function writeBoth(target: Buffer, value: number, offset: number, bytes: 2 | 4): void {
  target.writeUIntLE(value, offset, bytes);
  target.writeUIntBE(value, offset + bytes, bytes);
}

function directoryRecord(name: Buffer, { sector, size }: Extent, isFolder = false): Buffer {
  const record = Buffer.alloc(34 + name.length - (name.length % 2));
  record[0] = record.length;
  writeBoth(record, sector, 2, 4);
  writeBoth(record, size, 10, 4);
  record.set(RECORDED, 18);
  record[25] = isFolder ? 2 : 0;
  writeBoth(record, 1, 28, 2);
  record[32] = name.length;
  record.set(name, 33);
  return record;
}

function sectorOf(image: Buffer, index: number): Buffer {
  return image.subarray(index * SECTOR, (index + 1) * SECTOR);
}

function writeDescriptorHead(descriptor: Buffer, type: number): void {
  descriptor[0] = type;
  descriptor.write('CD001\x01', 1, 'ascii');
}

function writeTree(image: Buffer, tree: Tree, index: number, label: string, files: Map<string, Extent>): void {
  const tables = FIRST_TREE + 3 * index;
  const root = { sector: tables + 2, size: SECTOR };
  const [self, parent] = [directoryRecord(Buffer.of(0), root, true), directoryRecord(Buffer.of(1), root, true)];
  const records = [...files]
    .map(([name, extent]) => ({ name: tree.encode(tree.fileName(name)), extent }))
    .sort((a, b) => a.name.compare(b.name))
    .map(({ name, extent }) => directoryRecord(name, extent));
  sectorOf(image, root.sector).set(Buffer.concat([self, parent, ...records]));

  const [little, big] = [sectorOf(image, tables), sectorOf(image, tables + 1)];
  little.set([1, 0, root.sector, 0, 0, 0, 1, 0]);
  big.set([1, 0, 0, 0, 0, root.sector, 0, 1]);

  const descriptor = sectorOf(image, FIRST_DESCRIPTOR + index);
  writeDescriptorHead(descriptor, tree.type);
  descriptor.fill(tree.encode(' '), 8, 72).set(tree.encode(label), 40);
  writeBoth(descriptor, image.length / SECTOR, 80, 4);
  descriptor.write(tree.escape, 88, 'ascii');
  writeBoth(descriptor, 1, 120, 2);
  writeBoth(descriptor, 1, 124, 2);
  writeBoth(descriptor, SECTOR, 128, 2);
  writeBoth(descriptor, 10, 132, 4);
  descriptor.writeUInt32LE(tables, 140);
  descriptor.writeUInt32BE(tables + 1, 148);
  descriptor.set(self, 156);
  descriptor.fill(tree.encode(' '), 190, 702);
  for (const field of [702, 739, 776]) descriptor.fill(tree.encode(' '), field, field + 37);
  for (const date of [813, 830, 847, 864]) descriptor.fill('0', date, date + 16);
  descriptor[881] = 1;
}

/** The same files always give the same bytes. Their directory must fit one sector, as about 20 short names do. */
export function buildIso(label: string, files: Readonly<Record<string, string>>): Buffer {
  const extents = new Map<string, Extent>();
  let sector = FIRST_FILE;
  for (const [name, text] of Object.entries(files)) {
    const size = Buffer.byteLength(text);
    extents.set(name, { sector, size });
    sector += Math.ceil(size / SECTOR);
  }
  const image = Buffer.alloc((sector + PADDING) * SECTOR);
  for (const [name, extent] of extents) image.write(files[name] ?? '', extent.sector * SECTOR);
  for (const [index, tree] of [PRIMARY, JOLIET].entries()) writeTree(image, tree, index, label, extents);
  writeDescriptorHead(sectorOf(image, FIRST_DESCRIPTOR + 2), 255);
  return image;
}
