/** Reads `NAME: VARIABLE=value program argument…`. Quotes keep spaces in a word. */
export function parsePeer(line) {
  const [, name, rest = ''] = /^([^\s:=]+):\s+(.+)$/.exec(line) ?? [];
  const words = (rest.match(/(?:[^\s"']|"[^"]*"|'[^']*')+/g) ?? []).map((word) => word.replace(/(["'])(.*?)\1/g, '$2'));
  const programAt = words.findIndex((word) => !/^\w+=/.test(word));
  if (programAt < 0) throw new Error(`--peer takes "NAME: COMMAND LINE", not "${line}".`);
  return {
    name,
    /** How to start it so that it reaches this simulator. */
    commandFor({ url, tokenId, tokenSecret }) {
      const filled = words.map((word) =>
        word.replaceAll('{url}', url).replaceAll('{token_id}', tokenId).replaceAll('{token_secret}', tokenSecret),
      );
      const variables = filled.slice(0, programAt).map((word) => word.split(/=(.*)/, 2));
      return { argv: filled.slice(programAt), env: Object.fromEntries(variables) };
    },
  };
}
