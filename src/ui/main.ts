import {
  App,
  applyDocumentTheme,
  applyHostStyleVariables,
  type McpUiHostContext,
} from '@modelcontextprotocol/ext-apps';
import manifest from '../../package.json' with { type: 'json' };
import { DASHBOARD_TOOL } from './common/contract.ts';
import { type Child, fill, h } from './common/dom.ts';
import { failure, loading, mutedText } from './common/parts.ts';
import { type Read, type Row, readingOf } from './common/reading.ts';
import { Frame } from './frame.ts';

const app = new App({ name: 'pve-mcp', version: manifest.version });
const root = h('div');
let given: Row = {};

function show(content: Child): void {
  fill(root, h('main', {}, content));
}

/** The host's web fonts are left out, since they would be fetched. */
function follow({ theme, styles }: McpUiHostContext = {}): void {
  if (theme) applyDocumentTheme(theme);
  if (styles?.variables) applyHostStyleVariables(styles.variables);
}

const read: Read = async ({ tool, args }) => {
  const defined = Object.fromEntries(Object.entries(args).filter(([, value]) => value !== undefined));
  const reply = await app.callServerTool({ name: DASHBOARD_TOOL, arguments: { tool, arguments: defined } });
  return readingOf(reply, defined);
};

app.addEventListener('hostcontextchanged', follow);
app.addEventListener('toolinput', (input) => {
  given = input.arguments ?? {};
});
app.addEventListener('toolcancelled', () => show(mutedText('The call was cancelled.')));
app.addEventListener('toolresult', (reply) => {
  try {
    const reading = readingOf(reply, given, app.getHostContext()?.toolInfo?.tool.name);
    const frame = new Frame(reading, app.getHostCapabilities()?.serverTools && read);
    frame.show(reading);
    fill(root, frame.element);
  } catch (error) {
    show(failure(error));
  }
});

document.body.append(root);
show(loading('Proxmox'));
app.connect().then(
  () => follow(app.getHostContext()),
  (error: unknown) => show(failure(error)),
);
