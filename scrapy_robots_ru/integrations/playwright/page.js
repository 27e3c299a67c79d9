// Runs in every frame before the site's code, and turns off what would fetch past every hook.
(onlyDocuments) => {
  "use strict";
  // Chromium preloads the documents in a service worker's scope unseen.
  if (self.ServiceWorkerContainer) ServiceWorkerContainer.prototype.register = async () => {};

  // No hook sees what speculation rules fetch, and nothing turns them off. An observer runs before
  // Chromium reads them. The element stays, since a site's framework may count on it.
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
  if (onlyDocuments) return;

  // Other browsers lack these, so sites do without them.
  delete self.WebSocketStream;
  delete self.WebTransport;
  delete self.PaymentRequest;
  delete self.BackgroundFetchManager;
  delete self.ServiceWorkerRegistration?.prototype.backgroundFetch;
  delete self.IdentityCredential;
  delete self.IdentityProvider;
  if (self.CredentialsContainer) {
    const { prototype } = CredentialsContainer;
    prototype.get = new Proxy(prototype.get, {
      // A browser without FedCM ignores this member.
      apply: (get, owner, [options]) => get.call(owner, { ...options, identity: undefined }),
    });
  }
}
