const shortestPause = 1000;
const longestPause = 4000;
const hiddenPause = 15_000;
const lateAfter = 5000;
const giveUpAfter = 30_000;

// Poll keeps the latest answer of one URL, with one request in flight at most.
export class Poll {
  // data outlasts a fault, which is {kind, status, text}. received is by this machine's clock.
  data;
  fault;
  received;
  #url;
  #stop;
  #changed;

  constructor(changed) {
    this.#changed = changed;
    document.addEventListener('visibilitychange', () => document.hidden || this.#restart());
  }

  // follow forgets any other URL's answer. Without a URL it stops.
  follow(url) {
    if (url === this.#url) return;
    this.#url = url;
    this.data = this.fault = this.received = undefined;
    this.#restart();
  }

  #restart() {
    this.#stop?.abort();
    this.#stop = new AbortController();
    if (this.#url) this.#ask(this.#stop.signal);
  }

  async #ask(stopped) {
    if (stopped.aborted) return;
    const started = performance.now();
    const late = setTimeout(() => stopped.aborted || this.#settle({ fault: this.fault ?? { kind: 'slow' } }), lateAfter);
    const outcome = await fetchJSON(this.#url, AbortSignal.any([stopped, AbortSignal.timeout(giveUpAfter)]));
    clearTimeout(late);
    if (stopped.aborted) return;
    // A slow answer means a busy operator or a thin link, and either is spared.
    const pause = Math.min(longestPause, Math.max(shortestPause, 4 * (performance.now() - started)));
    setTimeout(() => this.#ask(stopped), document.hidden ? hiddenPause : pause);
    this.#settle(outcome);
  }

  #settle({ data, fault }) {
    this.fault = fault;
    if (data) [this.data, this.received] = [data, Date.now()];
    this.#changed();
  }
}

async function fetchJSON(url, signal) {
  try {
    const response = await fetch(url, { signal, cache: 'no-store' });
    if (response.ok) return { data: await response.json() };
    const kind = { 404: 'missing', 503: 'follower' }[response.status] ?? 'refused';
    return { fault: { kind, status: response.status, text: (await response.text()).trim().slice(0, 500) } };
  } catch (error) {
    return { fault: { kind: { TimeoutError: 'slow', SyntaxError: 'garbled' }[error.name] ?? 'unreachable' } };
  }
}
