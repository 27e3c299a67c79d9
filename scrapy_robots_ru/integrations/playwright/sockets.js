// Runs in every frame and worker before the site's code, and makes a WebSocket wait for a verdict.
// `name` is a global function that leads to the guard.
(name) => {
  "use strict";
  if (Symbol.for(name) in self) return;
  self[Symbol.for(name)] = true;
  const { WebSocket: RealSocket, Worker: RealWorker, EventTarget, Event, URL } = self;
  const { CloseEvent, MessageChannel, MessageEvent } = self;
  const isWorker = !self.document;
  const resolve = (url) => new URL(url, self.document?.baseURI ?? location.href);

  // A frame's binding gives a promise. A worker's gives nothing, and an event brings the answer.
  const isAllowed = (url) =>
    new Promise((answer) => {
      if (!isWorker) return answer(self[name](url));
      self.addEventListener(name + url, (event) => answer(event.detail), { once: true });
      self[name](url);
    });

  const addHandlers = (owner, ...types) => {
    for (const type of types) {
      const handlers = new WeakMap();
      Object.defineProperty(owner, `on${type}`, {
        configurable: true,
        get() {
          return handlers.get(this) ?? null;
        },
        set(handler) {
          if (!handlers.has(this)) {
            this.addEventListener(type, (event) => handlers.get(this)?.call(this, event));
          }
          handlers.set(this, handler);
        },
      });
    }
  };

  const EVENTS = ["open", "message", "error", "close"];
  const STATES = { CONNECTING: 0, OPEN: 1, CLOSING: 2, CLOSED: 3 };

  class WebSocket extends EventTarget {
    // Until there is a real socket, this object stands in for it.
    #socket;

    constructor(url, protocols) {
      super();
      const address = resolve(url).href.replace(/^http/, "ws");
      const waiting = (this.#socket = {
        url: address,
        readyState: STATES.CONNECTING,
        binaryType: "blob",
        bufferedAmount: 0,
        extensions: "",
        protocol: "",
        close() {
          this.readyState ||= STATES.CLOSING;
        },
        send() {
          if (!this.readyState) throw new DOMException("Still connecting.", "InvalidStateError");
        },
      });
      isAllowed(address)
        .then((allowed) => {
          if (!allowed || waiting.readyState) throw new Error("Not to be opened");
          this.#socket = new RealSocket(address, protocols);
          this.#socket.binaryType = waiting.binaryType;
          const pass = (event) => this.dispatchEvent(new event.constructor(event.type, event));
          for (const type of EVENTS) this.#socket.addEventListener(type, pass);
        })
        .catch(() => {
          waiting.readyState = STATES.CLOSED;
          this.dispatchEvent(new Event("error"));
          this.dispatchEvent(new CloseEvent("close", { code: 1006 }));
        });
    }

    static {
      const members = Object.getOwnPropertyDescriptors(RealSocket.prototype);
      for (const [key, { get, set, value }] of Object.entries(members)) {
        if (get && !key.startsWith("on")) {
          Object.defineProperty(this.prototype, key, {
            configurable: true,
            get() {
              return this.#socket[key];
            },
            set(value) {
              if (set) this.#socket[key] = value;
            },
          });
        } else if (typeof value === "function" && key !== "constructor") {
          this.prototype[key] = function (...args) {
            return this.#socket[key](...args);
          };
        }
      }
      addHandlers(this.prototype, ...EVENTS);
      Object.assign(this, STATES);
      Object.assign(this.prototype, STATES);
      Object.defineProperty(this.prototype, Symbol.toStringTag, { value: "WebSocket" });
    }
  }
  self.WebSocket = WebSocket;

  // Chromium does not hold a shared worker for us, so a dedicated one plays its part.
  if (self.SharedWorker) {
    const running = new Map();
    self.SharedWorker = class SharedWorker extends EventTarget {
      constructor(url, options) {
        super();
        options = typeof options === "string" ? { name: options } : { ...options };
        options.name = name + (options.name ?? "");
        const key = `${resolve(url)} ${options.name}`;
        if (!running.has(key)) running.set(key, new Worker(url, options));
        const { port1, port2 } = new MessageChannel();
        this.port = port1;
        running.get(key).postMessage(null, [port2]);
        running.get(key).addEventListener("error", () => this.dispatchEvent(new Event("error")));
      }
    };
    addHandlers(SharedWorker.prototype, "error");
  } else if (isWorker && self.name?.startsWith(name)) {
    self.name = self.name.slice(name.length);
    self.SharedWorkerGlobalScope = self.DedicatedWorkerGlobalScope;
    delete self.DedicatedWorkerGlobalScope;
    addHandlers(self, "connect");
    self.addEventListener("message", (event) => {
      event.stopImmediatePropagation();
      const { ports } = event;
      self.dispatchEvent(new MessageEvent("connect", { data: "", ports, source: ports[0] }));
    });
  }

  // Nor does it hold a popup. Until one has asked for a document, its opener starts its workers.
  if (!isWorker && top.opener) {
    const starter = () => {
      try {
        const isFetched = [self, top].some(({ location }) => location.protocol.startsWith("http"));
        return isFetched ? RealWorker : top.opener.Worker;
      } catch {
        return RealWorker; // another origin is involved, so something was fetched
      }
    };
    self.Worker = new Proxy(RealWorker, {
      construct: (_, args, kind) => Reflect.construct(starter(), args, kind),
    });
  }
}
