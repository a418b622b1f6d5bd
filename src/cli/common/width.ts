const WIDE =
  /\p{Emoji_Presentation}|\p{Emoji}\ufe0f|[\u1100-\u115f\u2e80-\u303e\u3041-\ua4cf\uac00-\ud7a3\uf900-\ufaff\ufe30-\ufe6f\uff01-\uff60\uffe0-\uffe6\u{20000}-\u{3fffd}]/u;
const INVISIBLE = /^[\p{Mark}\p{Cc}\p{Cf}]+$/u;

let graphemes: Intl.Segmenter | undefined;

/** The cells that text takes on a terminal: two for East Asian characters and emoji, and none for accents. */
export function cellsOf(text: string): number {
  if (/^[ -~]*$/.test(text)) return text.length;
  graphemes ??= new Intl.Segmenter();
  let cells = 0;
  for (const { segment } of graphemes.segment(text)) cells += INVISIBLE.test(segment) ? 0 : WIDE.test(segment) ? 2 : 1;
  return cells;
}

/** COLUMNS overrides what the terminal reports, as POSIX has it. */
export function columnsOf(stream: NodeJS.WriteStream, otherwise = 80): number {
  const { COLUMNS = '' } = process.env;
  return (/^\d+$/.test(COLUMNS) && Number(COLUMNS)) || stream.columns || otherwise;
}
