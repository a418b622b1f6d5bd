import { join, relative, resolve, sep } from 'node:path';

/** A command loads the service anyway, and a tool or one of its parts the pipeline too. */
const loadedBefore = (part) => (part.startsWith('src/cli/') ? ['service'] : ['service', 'pipeline']);

/**
 * An esbuild plugin. esbuild makes a file for each set of lazily loaded parts that share code. With every part
 * importing all that is loaded before it, that is one file, not a dozen.
 */
export const fewerChunks = {
  name: 'fewer-chunks',
  setup(bundler) {
    bundler.onResolve({ filter: /\.ts$/ }, ({ kind, path, resolveDir }) => {
      if (kind !== 'dynamic-import') return undefined;
      return { namespace: 'part', path: relative('.', join(resolveDir, path)).replaceAll(sep, '/') };
    });
    bundler.onLoad({ filter: /./, namespace: 'part' }, ({ path }) => {
      const imports = loadedBefore(path).map((name) => `import './src/service/${name}.ts';`);
      return { contents: `${imports.join('')} export * from './${path}';`, resolveDir: resolve('.') };
    });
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
