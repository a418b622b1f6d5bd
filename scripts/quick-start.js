import { join, relative, resolve, sep } from 'node:path';

/** These parts do not use the service, and start sooner without it. */
const STANDALONE = /[\\/]cli[\\/]sim\.ts$/;

/**
 * An esbuild plugin. esbuild makes a file for each set of lazily loaded parts that share code. With every part
 * importing all of the service, the start loads that as one file, not as a dozen.
 */
export const serviceInOneFile = {
  name: 'service-in-one-file',
  setup(bundler) {
    bundler.onResolve({ filter: /\.ts$/ }, ({ kind, path, resolveDir }) => {
      const file = join(resolveDir, path);
      if (kind !== 'dynamic-import' || STANDALONE.test(file)) return undefined;
      return { namespace: 'part', path: relative('.', file).replaceAll(sep, '/') };
    });
    bundler.onLoad({ filter: /./, namespace: 'part' }, ({ path }) => ({
      contents: `import './src/service/service.ts'; export * from './${path}';`,
      resolveDir: resolve('.'),
    }));
  },
};

/** An esbuild plugin. Importing one of Node's modules loads all that it offers, while requiring it loads that on use. */
export const requireBuiltins = {
  name: 'require-builtins',
  setup(bundler) {
    bundler.onResolve({ filter: /^node:/ }, ({ kind, path }) =>
      kind === 'import-statement' ? { namespace: 'builtin', path } : undefined,
    );
    bundler.onLoad({ filter: /./, namespace: 'builtin' }, ({ path }) => ({
      contents: `module.exports = require('${path}');`,
    }));
  },
};
