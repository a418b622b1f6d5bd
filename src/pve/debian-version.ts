/** A tilde sorts before the end of the text, and letters sort before all other characters. */
function rank(character: string | undefined): number {
  if (character === undefined) return 0;
  if (character === '~') return -1;
  return character.charCodeAt(0) + (/[a-z]/i.test(character) ? 0 : 256);
}

function compareText(a: string, b: string): number {
  for (let index = 0; index < Math.max(a.length, b.length); index++) {
    const order = rank(a[index]) - rank(b[index]);
    if (order !== 0) return order;
  }
  return 0;
}

/** Runs of other characters and runs of digits take turns. */
function comparePart(a: string, b: string): number {
  const [left, right] = [a.split(/(\d+)/), b.split(/(\d+)/)];
  for (let index = 0; index < Math.max(left.length, right.length); index++) {
    const [mine = '', theirs = ''] = [left[index], right[index]];
    const order = index % 2 === 0 ? compareText(mine, theirs) : Number(BigInt(mine) - BigInt(theirs));
    if (order !== 0) return order;
  }
  return 0;
}

/** Splits `1:2.0-3` into its epoch, the upstream version and Debian's revision. */
export function parseDebianVersion(version: string): { epoch: string; upstream: string; revision: string } {
  const [, epoch = '', upstream = '', revision = ''] = /^(?:(\d+):)?(.*?)(?:-([^-]*))?$/s.exec(version) ?? [];
  return { epoch, upstream, revision };
}

/** Orders two versions as dpkg does. The result is negative if `a` is the older. */
export function compareVersions(a: string, b: string): number {
  const [left, right] = [parseDebianVersion(a), parseDebianVersion(b)];
  return Math.sign(
    comparePart(left.epoch, right.epoch) ||
      comparePart(left.upstream, right.upstream) ||
      comparePart(left.revision, right.revision),
  );
}

export function newestVersion(versions: Iterable<string>): string | undefined {
  return [...versions].sort(compareVersions).at(-1);
}
