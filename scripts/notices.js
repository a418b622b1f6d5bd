/** Takes esbuild's metafiles. */
export function writeNotices(_metafiles) {}
