// Makes Chromium fetch each document in the ordinary way, which is the one that the guard sees.
// The result tells whether this run was needed.
(name) => {
  "use strict";
  const mark = Symbol.for(`${name} documents`);
  if (mark in self) return false;
  self[mark] = true;

  // A service worker that has missed route.js must go. Its site will register it anew.
  if (self.ServiceWorkerGlobalScope) {
    if (!location.protocol.startsWith("http")) return false; // an extension's
    const isRouted = serviceWorker.state === "parsed" || Symbol.for(`${name} route`) in self;
    if (!isRouted) registration.unregister();
  }

  // No hook sees what speculation rules fetch, and nothing turns them off. An observer runs before
  // Chromium reads them. The element stays, since a site's framework may count on it.
  if (self.document) {
    const { scheduler } = self; // sites use this name for their own
    const RULES = "script[type*=speculationrules i]";
    const disarm = (script) => {
      script.type = "text/plain";
      script.replaceWith(script); // rules that it has given end only as it leaves the document
    };
    const search = (node) => {
      if (node.localName === "script" && node.matches(RULES)) disarm(node);
      else if (node.firstElementChild) node.querySelectorAll(RULES).forEach(disarm);
    };
    const observer = new MutationObserver((changes) => {
      for (const { addedNodes } of changes) addedNodes.forEach(search);
    });
    const observe = (root) => {
      search(root);
      observer.observe(root, { childList: true, subtree: true });
      return root;
    };
    observe(document);
    // A popup's first real document takes over this window, and this script does not run again.
    addEventListener("pagehide", () => {
      scheduler.postTask(() => observe(document), { priority: "user-blocking" });
    });
    Element.prototype.attachShadow = new Proxy(Element.prototype.attachShadow, {
      apply: (...call) => observe(Reflect.apply(...call)),
    });
  }
  return true;
}
