import { contentOfName, type ImageContent } from '../../../cluster/storage/images.ts';
import { Failure } from '../../../core/errors.ts';
import { digestOf } from '../../../core/json.ts';
import { quote } from '../../../core/text.ts';

const LONGEST_STEM = 200;
const EXTENSION = /\.(iso|img|qcow2|raw|vmdk|ova|tgz|tar(\.(gz|xz|zst|bz2))?)$/i;
const PACKED = /(?<!\.tar)\.(gz|xz|zst|lzo|bz2|zip|7z)$/i;
const UNPACK = 'is compressed, and Proxmox unpacks no upload. Unpack it first.';
const CONVERT = 'has a format that Proxmox does not import. Convert it first: qemu-img convert -O qcow2 FILE NEW.qcow2';

/** Formats that Proxmox refuses, by their extension and by their first bytes in hex. */
const REFUSED: [name: RegExp, start: RegExp | undefined, why: string][] = [
  [PACKED, /^(1f8b08|fd377a585a00|28b52ffd|425a683|504b0304|377abcaf271c|894c5a4f)/, UNPACK],
  [/\.(vhdx?|vdi)$/i, /^(7668647866696c65|636f6e6563746978|3c3c3c204f7261636c65)/, CONVERT],
  [
    /\.ovf$/i,
    undefined,
    'is only a description, and Proxmox takes no .ovf. Pack it with its disks, the .ovf first: tar -cf NAME.ova NAME.ovf *.vmdk',
  ],
];

/** Proxmox would turn each byte of any other character into `_`, and does not list a name that begins with a dot. */
export function plainStem(stem: string): string {
  const unaccented = stem.normalize('NFKD').replace(/\p{M}/gu, '').replaceAll('ß', 'ss');
  const plain = unaccented
    .replace(/[^\w.-]+/g, '_')
    .replace(/\.{2,}/g, '.')
    .slice(0, LONGEST_STEM)
    .replace(/^[.-]+|\.$/g, '');
  // Names in other scripts would otherwise all become the same.
  const hasLostLetters = /(?![a-z])\p{L}/iu.test(unaccented) || !/[a-z0-9]/i.test(plain);
  return hasLostLetters
    ? `${plain.replace(/^_+|_+$/g, '') || 'file'}-${digestOf(stem.normalize()).slice(0, 6)}`
    : plain;
}

function formatOf(start: Buffer): string {
  const mark = start.toString('latin1', 0, 4);
  if (mark === 'QFI\xfb') return 'qcow2';
  if (mark === 'KDMV') return 'vmdk';
  return start.toString('latin1', 0x8001, 0x8006) === 'CD001' ? 'iso' : 'raw';
}

/** What a file is stored as. Proxmox goes by the extension, and would take a cloud image's `.img` for an ISO. */
export function storedName(
  { name, start }: { name: string; start: Buffer },
  wanted = name,
): { filename: string; content: ImageContent } {
  const refuse = (why: string): never => {
    throw new Failure('invalid_input', `${quote(name)} ${why}`);
  };
  const format = formatOf(start);
  const typed = (EXTENSION.exec(wanted) ?? EXTENSION.exec(name))?.[1]?.toLowerCase();
  const extension = typed === 'img' ? format : typed === 'tgz' ? 'tar.gz' : typed;
  const filename = `${plainStem(wanted.replace(EXTENSION, ''))}.${extension}`;
  const content = contentOfName(filename);
  for (const [ending, mark, why] of REFUSED)
    if (content ? content !== 'vztmpl' && mark?.test(start.toString('hex', 0, 16)) : ending.test(name)) refuse(why);
  if (!content)
    return refuse(
      'is of a kind that cannot be told. Give a filename that ends in .iso, .qcow2, .raw, .vmdk, .ova, .tar.zst, .tar.xz or .tar.gz.',
    );
  if (start.toString('latin1', 0, 21) === '# Disk DescriptorFile')
    refuse(
      'only describes a disk. Upload the -flat.vmdk beside it with a filename that ends in .raw, or join its parts with qemu-img convert.',
    );
  const isMarked = (each?: string): boolean => each === 'qcow2' || each === 'vmdk';
  if ((isMarked(extension) || isMarked(format)) && extension !== format)
    refuse(`is not in ${extension} format, and looks like ${format}. Give a filename that ends in .${format}.`);
  return { filename, content };
}
