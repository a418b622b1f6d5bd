import { isIP } from 'node:net';

/** Prints each line as it comes. The server removes secrets; this also hides where the cluster is and who logged in. */
export class Report {
  failures = 0;
  #passes = 0;
  #private;

  constructor(env) {
    const hosts = `${env.PVE_HOST ?? ''},${env.PVE_NODE_HOSTS ?? ''}`.match(/[\w-]+(\.[\w-]+)+/g) ?? [];
    const login = (env.PVE_TOKEN_ID || env.PVE_USERNAME || '').trim();
    this.#private = [env.PVE_TOKEN_SECRET, env.PVE_PASSWORD, login, login.split('!')[0], ...hosts].filter(Boolean);
  }

  line(text) {
    const clean = this.#private
      .reduce((rest, word) => rest.replaceAll(word, '[hidden]'), text)
      .replace(/\b\d+(\.\d+){3}\b|[\da-f]*:[\da-f:]+/gi, (word) => (isIP(word) ? '[hidden]' : word));
    console.log(clean);
  }

  /** Resolves to whether `work` passed. `work` may return a tool's result, whose warnings are shown. */
  async step(title, work) {
    const start = Date.now();
    const note = (verdict, details) =>
      this.line([`${verdict} ${title} (${((Date.now() - start) / 1000).toFixed(1)} s)`, ...details].join('\n       '));
    try {
      note('ok    ', (await work())?.warnings ?? []);
      this.#passes++;
      return true;
    } catch (error) {
      note('FAILED', error.message.split('\n'));
      this.failures++;
      return false;
    }
  }

  skip(title, reason) {
    this.line(`skip   ${title}: ${reason}`);
  }

  end() {
    this.line(`${this.#passes} passed, ${this.failures} failed`);
  }
}
