/** COLUMNS overrides what the terminal reports, as POSIX has it. */
export function columnsOf(stream: NodeJS.WriteStream, otherwise = 80): number {
  const { COLUMNS = '' } = process.env;
  return (/^\d+$/.test(COLUMNS) && Number(COLUMNS)) || stream.columns || otherwise;
}
