// Removes what sends requests past every hook. Other browsers lack these, so sites do without them.
() => {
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
