import type { PageTool } from './common/contract.ts';
import { type Child, fill, h } from './common/dom.ts';
import { moment } from './common/format.ts';
import { failure, loading } from './common/parts.ts';
import type { Query, Read, Reading } from './common/reading.ts';
import { guestPage } from './pages/guest.ts';
import { listPage } from './pages/list.ts';
import { metricsPage } from './pages/metrics.ts';
import type { PageContext, Render } from './pages/page.ts';
import { statusPage } from './pages/status.ts';

const PAGES: Record<PageTool, Render> = {
  pve_status: statusPage,
  pve_list: listPage,
  pve_metrics: metricsPage,
  pve_guest: guestPage,
};

/** Shows a page under its heading. A page that is opened from it replaces it, and going back restores it unchanged. */
export class Frame {
  readonly element: HTMLElement;
  readonly #query: Query;
  readonly #context: PageContext;
  readonly #title = h('h1', { tabindex: -1 });
  readonly #subtitle = h('div', { class: 'subtitle' });
  readonly #time = h('small', { role: 'status' });
  readonly #trouble = h('div');
  readonly #body = h('div', { class: 'stack wide' });
  #hasContent = false;
  #isBusy = false;

  constructor(query: Query, read: Read | undefined, back?: () => void) {
    this.#query = query;
    this.#context = { read, open: read && ((next) => this.#open(next)), table: { filter: '', state: '', page: 0 } };
    const keydown = ({ key, target }: KeyboardEvent): void => {
      // In a filter, Escape clears the text.
      if (key === 'Escape' && !(target instanceof HTMLInputElement && target.value)) back?.();
    };
    const button = (label: string, click: () => void): Child => h('button', { class: 'plain', click }, label);
    this.element = h(
      'main',
      { class: 'stack wide', tabindex: -1, keydown },
      h(
        'header',
        { class: 'top' },
        back && h('button', { class: 'plain back', 'aria-label': 'Back', click: back }, '‹'),
        this.#title,
        this.#subtitle,
        h('div', { class: 'actions' }, this.#time, read && button('Refresh', () => this.refresh())),
      ),
      this.#trouble,
      this.#body,
    );
  }

  show(reading: Reading): void {
    this.#context.time = reading.time;
    const { title, subtitle, body } = PAGES[reading.tool](reading, this.#context);
    fill(this.#title, title);
    fill(this.#subtitle, subtitle);
    fill(this.#body, body);
    this.#hasContent = true;
    this.#showTime();
  }

  /** If the refresh fails, the earlier data stays on screen with its time. */
  refresh(): void {
    const { read } = this.#context;
    if (!read || this.#isBusy) return;
    this.#isBusy = true;
    fill(this.#trouble, !this.#hasContent && loading('the details'));
    fill(this.#time, this.#hasContent && 'Reading…');
    read(this.#query)
      .then((reading) => {
        this.show(reading);
        fill(this.#trouble);
      })
      .catch((error: unknown) => {
        fill(this.#trouble, failure(error));
        this.#showTime();
      })
      .finally(() => {
        this.#isBusy = false;
      });
  }

  #showTime(): void {
    const { time } = this.#context;
    fill(this.#time, time !== undefined && `Read ${moment(time)}`);
  }

  #open(query: Query): void {
    const opener = document.activeElement;
    const next = new Frame(query, this.#context.read, () => {
      next.element.replaceWith(this.element);
      if (opener instanceof HTMLElement) opener.focus();
    });
    const { vmid, node } = query.args;
    fill(next.#title, typeof vmid === 'string' ? `Guest ${vmid}` : String(node));
    this.element.replaceWith(next.element);
    next.#title.focus();
    next.refresh();
  }
}
