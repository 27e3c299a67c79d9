// Makes Chromium fetch each document in the ordinary way, which is the one that the guard sees.
// The result tells whether this run was needed.
(name) => {
  "use strict";
  const scope = self.document ?? self;
  const mark = Symbol.for(`${name} documents`);
  if (mark in scope) return false;
  scope[mark] = true;

  // A service worker that has missed route.js must go. Its site will register it anew.
  if (self.ServiceWorkerGlobalScope && location.protocol.startsWith("http")) {
    const isRouted = serviceWorker.state === "parsed" || Symbol.for(`${name} route`) in self;
    if (!isRouted) registration.unregister();
  }
  return true;
}
