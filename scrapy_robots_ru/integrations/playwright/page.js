// Runs in every frame before the site's code, and turns off what would fetch past every hook.
(options) => {
  "use strict";
  const { onlyDocuments, allowsServiceWorkers, sites } = options;

  // A page may have this script twice: as its own, and as its context's.
  if (!document.dispatchEvent(new Event("robots-guarded", { cancelable: true }))) return;
  document.addEventListener("robots-guarded", (event) => event.preventDefault(), { once: true });

  // As `Sites.of` reads ROBOTS_SITES: the most specific key decides.
  const isExempt = (host) => {
    const labels = host.replace(/^\[|\]$|\.$/g, "").split(".");
    const keys = [labels.join("."), ...labels.map((_, at) => "." + labels.slice(at).join("."))];
    const key = keys.find((each) => Object.hasOwn(sites, each));
    return key !== undefined && !sites[key].robotstxt;
  };
  // Unlike `location`, this is right in a blank frame or popup, which has its opener's origin.
  const host = self.origin.replace(/^\w+:\/\/|:\d+$/g, "");

  // Chromium preloads the documents in a service worker's scope unseen. Sites look for the feature
  // before they use it, since no browser offers it over plain HTTP.
  if (!allowsServiceWorkers && !isExempt(host)) {
    delete Navigator.prototype.serviceWorker;
    delete self.ServiceWorker;
    delete self.ServiceWorkerContainer;
    delete self.ServiceWorkerRegistration;
  }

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
