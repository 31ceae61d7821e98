//! One connection of a program's, from its first byte to its link's handler. The front takes off
//! TLS and proxies, and a host behind a proxy is decided anew.

use std::io::{self, ErrorKind};
use std::rc::Rc;

use atmostonce_links::front::{self, Expected, Found, Front, FrontError};
use atmostonce_links::protocols::script;
use atmostonce_links::{
    Accepted, Backend, Caller, Counted, Dialled, Gate, Handler, Server, Stream,
};
use atmostonce_model::{Event, words};
use atmostonce_scenario::{HostPattern, Link, Sandbox, THIS_MACHINE};
use tokio::net::TcpStream;

use super::attached::Attached;
use super::backend::LinkBackend;
use super::mocks;
use super::target::{Target, protocol_in_path};

pub(super) struct Connection {
    pub attached: Rc<Attached>,
    pub caller: Caller,
}

impl Connection {
    pub async fn serve(self, target: Target, dialled: Dialled, client: Box<dyn Stream>) {
        tracing::debug!(?target, process = self.caller.process, "connection");
        (self.attached.around.on_connection)();
        let served = self.dispatch(target, &dialled, client).await;
        // Connections break all the time in a fault run. Only the harness's own trouble matters.
        let own = [
            ErrorKind::StorageFull,
            ErrorKind::Unsupported,
            ErrorKind::OutOfMemory,
        ];
        if let Some(error) = served.err().filter(|error| own.contains(&error.kind())) {
            self.fail(format!("{dialled}: {error}"));
        }
    }

    async fn dispatch(
        &self,
        target: Target,
        dialled: &Dialled,
        client: Box<dyn Stream>,
    ) -> io::Result<()> {
        let scenario = self.attached.scenario();
        match (target, &scenario.sandbox) {
            (Target::Link(name), _) if name == script::LINK => {
                script::serve(
                    self.gate(&name),
                    client,
                    scenario.settings.rules.observed_limit,
                )
                .await
            }
            (Target::Link(name), _) => self.serve_named(&name, dialled, client).await,
            (Target::Ignored, Some(sandbox)) => self.serve_ignored(sandbox, dialled, client).await,
            (Target::Unnamed, Some(sandbox)) => self.serve_unnamed(sandbox, dialled, client).await,
            (Target::Mock, _) => mocks::serve(&self.attached, &self.caller, dialled, client).await,
            (Target::Own(address), _) => splice(client, TcpStream::connect(address).await?).await,
            (Target::Allowed, _) => {
                let _not_idle = self.attached.around.clock.hold();
                splice(
                    client,
                    TcpStream::connect((&*dialled.host, dialled.port)).await?,
                )
                .await
            }
            _ => Ok(()),
        }
    }

    async fn serve_named(
        &self,
        name: &str,
        dialled: &Dialled,
        client: Box<dyn Stream>,
    ) -> io::Result<()> {
        let Some((link, handler)) = self.attached.named(name) else {
            return Ok(());
        };
        let migrated = self.attached.around.databases.migrated_link();
        // The other links' servers are not up yet.
        if migrated.is_some_and(|own| own != name) && !matches!(link.spec.server, Server::Stub) {
            return Ok(());
        }
        let gate = self.gate(name);
        if link.spec.program.is_some() {
            return (self.hand_over((&link, &*handler), gate, dialled, client)).await;
        }
        let mut about = link.about;
        about.recognition.alpn = link.spec.alpn.unwrap_or(about.recognition.alpn);
        match self
            .open(&gate, Expected::Declared(about), dialled, client)
            .await
        {
            Err(error) => gate.refuse(&error.to_string()),
            Ok(Found::Client { client, .. }) => {
                self.hand_over((&link, &*handler), gate, dialled, client)
                    .await?
            }
            Ok(Found::Proxy(proxy)) => self.follow(proxy, Some(name)).await?,
            Ok(Found::Nothing) => {}
        }
        Ok(())
    }

    /// Whatever is wrong with such a client is of no interest.
    async fn serve_ignored(
        &self,
        sandbox: &Sandbox,
        dialled: &Dialled,
        client: Box<dyn Stream>,
    ) -> io::Result<()> {
        let gate = Gate::new(
            &self.attached.around.injector,
            &dialled.host,
            Caller::default(),
        );
        let expected = Expected::AnyOrNone(&sandbox.automatic.registry);
        match self.open(&gate, expected, dialled, client).await {
            Ok(Found::Client { about, client, .. }) => {
                match sandbox.automatic.stub(about, &self.attached.scenario().dir) {
                    Some(spec) => {
                        let authority = &self.attached.around.config.session.authority;
                        let accepted = Accepted {
                            gate,
                            client,
                            backend: None,
                            authority,
                            dialled,
                        };
                        (spec.start)(Counted::Declared).serve(accepted).await?;
                    }
                    None => front::sink(client).await,
                }
            }
            Ok(Found::Proxy(proxy)) => self.follow(proxy, None).await?,
            Ok(Found::Nothing) | Err(_) => {}
        }
        Ok(())
    }

    async fn serve_unnamed(
        &self,
        sandbox: &Sandbox,
        dialled: &Dialled,
        client: Box<dyn Stream>,
    ) -> io::Result<()> {
        if let Some(server) = self.own_server(dialled).await {
            return splice(client, server).await;
        }
        let registry = &sandbox.automatic.registry;
        let discoveries = &self.attached.around.config.discoveries;
        let known = protocol_in_path(sandbox, dialled).or_else(|| discoveries.greeter(dialled));
        let expected = known.map_or(Expected::Any(registry), Expected::Declared);
        let gate = self.gate(&dialled.host);
        match self.open(&gate, expected, dialled, client).await {
            Ok(Found::Client {
                about,
                client,
                is_secured,
            }) => match self.attached.automatic(about, dialled, is_secured).await {
                Ok(Some((link, handler))) => {
                    let gate = self.gate(&link.name);
                    self.hand_over((&link, &*handler), gate, dialled, client)
                        .await?;
                }
                Ok(None) => {}
                Err(why) => self.fail(why),
            },
            Ok(Found::Proxy(proxy)) => self.follow(proxy, None).await?,
            Ok(Found::Nothing) => {}
            Err(error @ FrontError::Tls(_)) => self.fail(error.to_string()),
            Err(error) => {
                let host = HostPattern::exactly(&dialled.host, dialled.port);
                let all = registry.0.iter().map(|protocol| protocol.about());
                let known = all.filter(|about| about.can_be_recognised());
                let tables = Vec::from_iter(known.map(|about| about.table));
                self.fail(format!(
                    "{error}. Add one of these to the scenario:\n  \
                     tcp.NAME = {{ host = \"{host}\", upstream = \"SERVICE\" }}   \
                     # faults, in front of a service that runs the server\n  \
                     ignore = [\"{host}\"]   # what is sent there does not matter (--ignore)\n  \
                     allow = [\"{host}\"]    # trials reach the real thing, unseen (--allow)\n  \
                     [TABLE.NAME] with host = \"{host}\", if it is one of {}",
                    words::list(&tables)
                ));
            }
        }
        Ok(())
    }

    /// A client may be quicker than the trial's own server. So the first time that a port of this
    /// machine is dialled, the other programs get to finish starting.
    async fn own_server(&self, dialled: &Dialled) -> Option<TcpStream> {
        let around = &self.attached.around;
        let network = around
            .network
            .as_ref()
            .filter(|_| dialled.host == THIS_MACHINE)?;
        if around.config.discoveries.ask_for(dialled.port) {
            (around.until_asleep)().await;
        }
        TcpStream::connect(network.address_of(dialled.port)?)
            .await
            .ok()
    }

    /// Serves what a client asks of its proxy. With no sandbox, all of it is for the link that the
    /// client took for one.
    async fn follow(&self, mut proxy: front::Proxy, link: Option<&str>) -> io::Result<()> {
        while let Some((mut dialled, client)) = proxy.next().await {
            let mut target = link.map_or(Target::Closed, |name| Target::Link(name.to_owned()));
            if let Some(network) = &self.attached.around.network {
                dialled = Dialled::new(
                    &network.host_called(&dialled.host).to_string(),
                    dialled.port,
                );
                target = match Target::of(&self.attached, &dialled) {
                    Target::Closed => Target::Unnamed,
                    target => target,
                };
            }
            Box::pin(self.dispatch(target, &dialled, client)).await?;
        }
        Ok(())
    }

    async fn open(
        &self,
        gate: &Gate,
        expected: Expected<'_>,
        dialled: &Dialled,
        client: Box<dyn Stream>,
    ) -> Result<Found, FrontError> {
        let authority = &self.attached.around.config.session.authority;
        Front {
            gate,
            authority,
            dialled,
            expected,
        }
        .open(client)
        .await
    }

    async fn hand_over(
        &self,
        (link, handler): (&Link, &dyn Handler),
        gate: Gate,
        dialled: &Dialled,
        client: Box<dyn Stream>,
    ) -> io::Result<()> {
        let around = &self.attached.around;
        let backend = LinkBackend {
            link,
            dialled,
            clock: &around.clock,
            databases: &around.databases,
            services: &around.services,
        };
        let has_server = !matches!(link.spec.server, Server::Stub);
        let accepted = Accepted {
            gate,
            client,
            backend: has_server.then_some(&backend as &dyn Backend),
            authority: &around.config.session.authority,
            dialled,
        };
        handler.serve(accepted).await
    }

    fn gate(&self, link: &str) -> Gate {
        Gate::new(&self.attached.around.injector, link, self.caller.clone())
    }

    fn fail(&self, why: String) {
        self.attached.around.injector.record(Event::Error(why));
    }
}

pub(super) async fn splice(mut client: Box<dyn Stream>, mut server: TcpStream) -> io::Result<()> {
    server.set_nodelay(true)?;
    tokio::io::copy_bidirectional(&mut client, &mut server)
        .await
        .map(drop)
}
