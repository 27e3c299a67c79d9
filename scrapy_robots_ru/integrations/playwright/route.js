// Sends the documents in a service worker's scope straight to the network. Chromium would preload
// them unseen. A worker's first route wins, and can be given only as it is installed.
(name) => {
  const route = { condition: { requestMode: "navigate" }, source: "network" };
  addEventListener("install", (event) => {
    if (!location.protocol.startsWith("http")) return; // an extension's
    self[Symbol.for(`${name} route`)] = true;
    event.waitUntil(event.addRoutes(route));
  });
  // The worker's own listener may run before ours.
  const { addRoutes } = InstallEvent.prototype;
  InstallEvent.prototype.addRoutes = async function (routes) {
    await addRoutes.call(this, [route, routes].flat());
  };
}
