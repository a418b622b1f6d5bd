import { type Column, columnsOf } from './columns.ts';
import { fill, h } from './dom.ts';
import { count } from './format.ts';
import { choices, clickable, dot } from './parts.ts';
import type { Row } from './reading.ts';
import { filtered, sorted, stateOf } from './rows.ts';

const PAGE_ROWS = 10;

/** The user's choices. They are stored outside the table, so that a refresh keeps them. */
export interface TableState {
  filter: string;
  state: string;
  sort?: string;
  page: number;
}

export interface TableOptions {
  name: string;
  rows: readonly Row[];
  chosen: TableState;
  /** The order until the person picks one. */
  sort?: string;
  /** What a click on the row does, if anything. */
  opener: (row: Row) => (() => void) | undefined;
}

function stateChoices(rows: readonly Row[], chosen: TableState, onChange: () => void): HTMLElement | undefined {
  const counts = new Map<string, number>();
  for (const state of rows.flatMap((row) => stateOf(row) ?? [])) counts.set(state, (counts.get(state) ?? 0) + 1);
  if (!counts.has(chosen.state) || counts.size < 2) chosen.state = '';
  if (counts.size < 2) return undefined;
  const options = [...counts]
    .sort(([a], [b]) => a.localeCompare(b))
    .map(([state, rowsIn]): [string, Node[]] => [state, [dot(state), h('small', {}, count(rowsIn))]]);
  return choices('State', [['', 'All'], ...options], chosen.state, (state) => {
    chosen.state = state;
    onChange();
  });
}

function rowElement(row: Row, columns: readonly Column[], open: (() => void) | undefined): HTMLElement {
  const handle = columns.find(({ field }) => field === ('name' in row ? 'name' : 'vmid' in row ? 'vmid' : 'node'));
  return h(
    'tr',
    clickable(open),
    columns.map((column) =>
      h(
        'td',
        { class: column.numeric && 'number', 'data-field': column.field },
        open && column === handle ? h('button', { class: 'link', tabindex: -1 }, column.cell(row)) : column.cell(row),
      ),
    ),
  );
}

/** Sorts and filters all of `rows`, and draws one page. The rows are one tab stop, and the arrow keys move in them. */
export function table({ name, rows, chosen, sort: givenSort = '', opener }: TableOptions): HTMLElement {
  const columns = columnsOf(rows);
  const sort = (): string => chosen.sort ?? givenSort.replace(/^\+/, '');
  let ordered = sorted(rows, sort());
  let matching: readonly Row[] = [];

  const body = h('tbody', { keydown: move });
  const range = h('span', { role: 'status' });
  const turner = (label: string, sign: string, pages: number): HTMLElement =>
    h('button', { class: 'plain', 'aria-label': label, click: () => turn(pages) }, sign);
  const [previous, next] = [turner('Previous page', '‹', -1), turner('Next page', '›', 1)];
  const headers = columns.map(({ field, title, numeric, hasBar }) => {
    const click = (): void => {
      const [first, second] = numeric ? [`-${field}`, field] : [field, `-${field}`];
      chosen.sort = sort() === first ? second : first;
      ordered = sorted(rows, chosen.sort);
      narrow(0);
    };
    const kind = hasBar ? 'number has-bar' : numeric && 'number';
    return h('th', { scope: 'col', class: kind, 'data-field': field }, h('button', { click }, title));
  });

  /** Returns whether the page changed. */
  function turn(pages: number): boolean {
    const [before, last] = [chosen.page, Math.max(0, Math.ceil(matching.length / PAGE_ROWS) - 1)];
    chosen.page = Math.max(0, Math.min(last, before + pages));
    const start = chosen.page * PAGE_ROWS;
    const page = matching.slice(start, start + PAGE_ROWS);
    const none = h('tr', {}, h('td', { class: 'none', colspan: columns.length }, 'Nothing matches the filter.'));
    fill(body, page.length > 0 ? page.map((row) => rowElement(row, columns, opener(row))) : none);
    body.querySelector('button')?.setAttribute('tabindex', '0');
    for (const cell of [...headers, ...body.querySelectorAll('td')])
      cell.classList.toggle('sorted', cell.dataset.field === sort().replace(/^-/, ''));
    const shown = page.length > 0 ? `${count(start + 1)}–${count(start + page.length)} of ` : '';
    const outOf = matching.length < rows.length ? ` matching, out of ${count(rows.length)}` : '';
    fill(range, shown, count(matching.length), outOf);
    previous.ariaDisabled = String(chosen.page === 0);
    next.ariaDisabled = String(chosen.page === last);
    return chosen.page !== before;
  }

  function narrow(page: number): void {
    matching = filtered(ordered, chosen.filter).filter((row) => !chosen.state || stateOf(row) === chosen.state);
    for (const header of headers) {
      const { field } = header.dataset;
      header.ariaSort = sort() === field ? 'ascending' : sort() === `-${field}` ? 'descending' : null;
    }
    turn(page - chosen.page);
  }

  function move(event: KeyboardEvent): void {
    const handles = (): HTMLElement[] => [...body.querySelectorAll('button')];
    const at = handles().findIndex((handle) => handle === event.target);
    const last = handles().length - 1;
    // For each key, how many pages to move and which row to focus.
    const moves: Record<string, [pages: number, row: number]> = {
      ArrowDown: at < last ? [0, at + 1] : [1, 0],
      ArrowUp: at > 0 ? [0, at - 1] : [-1, PAGE_ROWS],
      PageDown: [1, at],
      PageUp: [-1, at],
      Home: [-Infinity, 0],
      End: [Infinity, PAGE_ROWS],
    };
    const [pages, row] = moves[event.key] ?? [];
    if (pages === undefined || row === undefined) return;
    event.preventDefault();
    const isAtEdge = !turn(pages) && Math.abs(pages) === 1;
    const landed = handles();
    const target = landed[Math.min(landed.length - 1, isAtEdge ? at : row)];
    for (const handle of landed) handle.tabIndex = handle === target ? 0 : -1;
    (target ?? next).focus();
  }

  const filter = h('input', {
    type: 'search',
    value: chosen.filter,
    'aria-label': `Filter ${name}`,
    placeholder: 'Filter by any word, or node:name',
    spellcheck: 'false',
    input() {
      chosen.filter = filter.value;
      narrow(0);
    },
  });
  const states = stateChoices(rows, chosen, () => narrow(0));
  narrow(chosen.page);

  const isOfGuests = ['vmid', 'state', 'maxdisk'].every((field) => columns.some((column) => column.field === field));
  return h(
    'div',
    { class: isOfGuests ? 'card table guests' : 'card table' },
    h('div', { class: 'toolbar' }, filter, states),
    h('div', { class: 'scroll' }, h('table', { 'aria-label': name }, h('thead', {}, h('tr', {}, headers)), body)),
    h('div', { class: 'pager' }, range, rows.length > PAGE_ROWS && [previous, next]),
  );
}
