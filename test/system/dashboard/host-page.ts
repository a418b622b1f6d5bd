// The page of a host: it runs in the browser, and holds the dashboard in a sandbox.
import { AppBridge, PostMessageTransport } from '@modelcontextprotocol/ext-apps/app-bridge';

/** Reaches the MCP client in the test. */
declare function callTool(params: unknown): ReturnType<NonNullable<AppBridge['oncalltool']>>;

async function mount({ html, context, serverTools }: { html: string; context: object; serverTools: boolean }) {
  const frame = document.createElement('iframe');
  frame.sandbox.add('allow-scripts');
  frame.style.cssText = 'display: block; width: 100%; border: 0';
  document.body.style.margin = '0';
  document.body.append(frame);
  const bridge = new AppBridge(null, { name: 'test', version: '0' }, serverTools ? { serverTools: {} } : {}, {
    hostContext: { ...context },
  });
  bridge.oncalltool = (params) => callTool(params);
  bridge.addEventListener('sizechange', ({ height }) => {
    frame.style.height = `${height}px`;
  });
  const initialized = new Promise((done) => bridge.addEventListener('initialized', done));
  const view = frame.contentWindow as Window;
  await bridge.connect(new PostMessageTransport(view, view));
  frame.srcdoc = html;
  await initialized;
  Object.assign(globalThis, { bridge });
}

Object.assign(globalThis, { mount });
