//! A server in a container. The only module that uses testcontainers.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use atmostonce_sandbox::Port;
use futures_util::TryStreamExt;
use testcontainers::bollard::Docker;
use testcontainers::bollard::models::{HostConfig, PortBinding};
use testcontainers::bollard::query_parameters::{
    KillContainerOptions, LogsOptions, RemoveContainerOptions,
};
use testcontainers::core::IntoContainerPort;
use testcontainers::core::client::docker_client_instance;
use testcontainers::runners::AsyncRunner;
use testcontainers::{ContainerAsync, ContainerRequest, GenericImage, ImageExt};

use super::handle::Process;
use crate::error::{Context, Error, Result, with_log};
use crate::private::random_word;
use crate::product::Product;
use crate::sweeper::Sweeper;
use crate::waiting::{START_LIMIT, block_on, poll};

const ANSWER_LIMIT: Duration = Duration::from_secs(30);
const PULL_LIMIT: Duration = Duration::from_secs(600);
const SUPERVISOR: &str = include_str!("supervise.sh");
const KILLED: &str = "atmostonce: killed the server";

struct Container {
    name: String,
    port: u16,
    kills: AtomicU32,
    handle: Option<ContainerAsync<GenericImage>>,
    _network: Network,
    _sweeper: Sweeper,
}

/// How the server comes to be on the harness's loopback.
enum Network {
    /// The engine maps a port of this machine's loopback to it.
    Published,
    /// The harness is itself in a container of the engine's, whose loopback is not the machine's.
    /// The server joins that container's network. testcontainers would use the bridge's gateway,
    /// which takes a port that is open to others.
    Joined { container: String, port: Port },
}

/// The version of the Docker engine, if container mode can use it.
pub fn docker_version() -> Result<String> {
    let hint = "Start Docker, and check that this user may use its socket \
                (DOCKER_HOST names another one).";
    // Ports are mapped to the engine's own loopback, which is of use only if that is this
    // machine's.
    if std::env::var("DOCKER_HOST").is_ok_and(|host| !host.is_empty() && !is_local(&host)) {
        return Err(Error::new("DOCKER_HOST names another machine")
            .hint("Containers must run on this one."));
    }
    let version = ask(async |docker| docker.version().await).context("Docker does not answer");
    Ok(version
        .map_err(|error| error.hint(hint))?
        .version
        .unwrap_or_default())
}

fn is_local(host: &str) -> bool {
    let loopback =
        |url: url::Url| matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
    host.starts_with("unix:") || url::Url::parse(host).is_ok_and(loopback)
}

/// Whether the image is on this machine already.
pub fn has_image(image: &str) -> bool {
    docker_version().is_ok() && command_of(image).is_ok()
}

pub(crate) fn remove(name: &str) -> Result<()> {
    let options = RemoveContainerOptions {
        force: true,
        v: true,
        link: false,
    };
    ask(async |docker| docker.remove_container(name, Some(options)).await)
}

pub(super) fn start(product: &Product, image: &str, password: &str) -> Result<Box<dyn Process>> {
    docker_version()?;
    let command =
        command_of(image).or_else(|_| pull(product, image).and_then(|()| command_of(image)))?;
    let name = format!("atmostonce-{}-{}", product.name, random_word());
    let network = match own_container() {
        Some(container) => Network::Joined {
            container,
            port: Port::reserve().context("cannot find a port")?,
        },
        None => Network::Published,
    };
    let request = request(product, image, command, password, &network).with_container_name(&name);
    let own_port = match &network {
        Network::Joined { port, .. } => Some(port.number()),
        Network::Published => None,
    };
    let _sweeper = Sweeper::of_container(&name)?;
    let mut container = Container {
        name,
        port: 0,
        kills: AtomicU32::new(0),
        handle: None,
        _network: network,
        _sweeper,
    };
    let started = block_on(START_LIMIT, async {
        let handle = container
            .handle
            .insert(request.start().await.map_err(Error::new)?);
        match own_port {
            Some(port) => Ok(port),
            None => handle
                .get_host_port_ipv4(product.usual_port)
                .await
                .map_err(Error::new),
        }
    });
    let what = format!("{product} could not start in a container of {image}");
    container.port = started.map_err(|error| match container.log() {
        log if log.is_empty() => Error::new(format!("{what}: {error}")),
        log => with_log(&what, &log),
    })?;
    Ok(Box::new(container))
}

/// The container that this process is in, if the engine knows it. An engine that runs inside that
/// container does not.
fn own_container() -> Option<String> {
    // An engine mounts `/etc/hostname` from a folder that is named after the container.
    let mounts = std::fs::read_to_string("/proc/self/mountinfo").ok()?;
    let lines = mounts
        .lines()
        .filter(|line| line.split(' ').nth(4) == Some("/etc/hostname"));
    let mut ids = lines.flat_map(|line| line.split(['/', ' ']));
    let is_id = |word: &str| word.len() == 64 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    ids.find(|id| is_id(id) && ask(async |docker| docker.inspect_container(id, None).await).is_ok())
        .map(String::from)
}

fn request(
    product: &Product,
    image: &str,
    command: Vec<String>,
    password: &str,
    network: &Network,
) -> ContainerRequest<GenericImage> {
    let data = product.container.data_folder;
    let supervisor = ["-c", SUPERVISOR, "supervise"].map(String::from);
    let mut options: Vec<_> = product.options.iter().map(|it| it.to_string()).collect();
    let usual_port = product.usual_port.tcp();
    let (image, joined) = match network {
        Network::Published => (named(image).with_exposed_port(usual_port), None),
        Network::Joined { container, port } => {
            options.extend((product.on_loopback)(port.number()));
            (named(image), Some(format!("container:{container}")))
        }
    };
    let request = image
        .with_entrypoint("sh")
        .with_cmd(supervisor.into_iter().chain(command).chain(options))
        .with_label("atmostonce.pid", std::process::id().to_string())
        .with_host_config_modifier(move |host: &mut HostConfig| {
            let loopback = PortBinding {
                host_ip: Some("127.0.0.1".into()),
                host_port: None,
            };
            let published = HashMap::from([(usual_port.to_string(), Some(vec![loopback]))]);
            host.publish_all_ports = Some(false);
            host.port_bindings = joined.is_none().then_some(published);
            host.network_mode.clone_from(&joined);
            host.tmpfs = Some(HashMap::from([(data.into(), "rw,mode=1777".into())]));
        });
    let variables = (product.container.variables)(password).into_iter();
    variables.fold(request, |request, (name, value)| {
        request.with_env_var(name, value)
    })
}

fn named(image: &str) -> GenericImage {
    let (name, tag) = image
        .rsplit_once(':')
        .filter(|(_, tag)| !tag.contains('/'))
        .unwrap_or((image, "latest"));
    GenericImage::new(name, tag)
}

fn pull(product: &Product, image: &str) -> Result<()> {
    let pulled = block_on(PULL_LIMIT, async {
        named(image)
            .pull_image()
            .await
            .map(drop)
            .map_err(Error::new)
    });
    let variable = product.image_variable();
    let hint =
        format!("Name an image that is here with `image` or {variable}, or use --db native.");
    pulled
        .context(format!(
            "the image {image} is not on this machine, and cannot be pulled"
        ))
        .map_err(|e| e.hint(hint))
}

/// What the image runs by default.
fn command_of(image: &str) -> Result<Vec<String>> {
    let config = ask(async |docker| docker.inspect_image(image).await)?
        .config
        .unwrap_or_default();
    Ok([
        config.entrypoint.unwrap_or_default(),
        config.cmd.unwrap_or_default(),
    ]
    .concat())
}

fn ask<T: Send, F>(question: impl FnOnce(Docker) -> F + Send) -> Result<T>
where
    F: Future<Output = std::result::Result<T, testcontainers::bollard::errors::Error>> + Send,
{
    block_on(ANSWER_LIMIT, async {
        question(docker_client_instance().await.map_err(Error::new)?)
            .await
            .map_err(Error::new)
    })
}

impl Container {
    fn last_lines(&self, count: &str) -> Result<String> {
        let options = LogsOptions {
            stdout: true,
            stderr: true,
            tail: count.into(),
            ..Default::default()
        };
        ask(async |docker| {
            docker
                .logs(&self.name, Some(options))
                .map_ok(|line| line.to_string())
                .try_collect()
                .await
        })
    }
}

impl Process for Container {
    fn port(&self) -> u16 {
        self.port
    }

    fn has_ended(&self) -> bool {
        let found = ask(async |docker| docker.inspect_container(&self.name, None).await);
        found.ok().and_then(|container| container.state?.running) != Some(true)
    }

    fn log(&self) -> String {
        self.last_lines("50").unwrap_or_default()
    }

    fn kill_and_start(&self) -> Result<()> {
        let done = format!(
            "{KILLED} ({})",
            self.kills.fetch_add(1, Ordering::Relaxed) + 1
        );
        let signal = KillContainerOptions {
            signal: "SIGUSR1".into(),
        };
        ask(async |docker| docker.kill_container(&self.name, Some(signal)).await)?;
        match poll(ANSWER_LIMIT, || Ok(self.last_lines("500")?.contains(&done)))? {
            true => Ok(()),
            false => Err(with_log(
                "the server in the container could not be killed",
                &self.log(),
            )),
        }
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        // A start that failed halfway leaves a container with no handle.
        let _ = match self.handle.take() {
            Some(handle) => block_on(ANSWER_LIMIT, async {
                handle.rm().await.map_err(Error::new)
            }),
            None => remove(&self.name),
        };
    }
}
