//! How a RabbitMQ server is found and started: small, with no plugins, and with one port.

use std::path::Path;

use atmostonce_sandbox::Launch;

use crate::error::{Context, Result};
use crate::folder::{Folder, FolderNeeds};
use crate::product::{ContainerSetup, NativeSetup, Product};

/// The home of the official image's user.
const HOME_IN_CONTAINER: &str = "/var/lib/rabbitmq";

/// Loads the authentication backend, and only then starts the broker.
const BOOT: &str = r#"File = os:getenv("HOME") ++ "/atmostonce_login.erl",
ok = file:write_file(File, os:getenv("ATMOSTONCE_LOGIN")),
{ok, Module, Code} = compile:file(File, [binary, report]),
{module, _} = code:load_binary(Module, File, Code),
rabbit:boot()"#;

/// RabbitMQ starts epmd and listens for other nodes unless its node has a name already. It asks
/// epmd for that node's port unless it is told one, on which nothing then listens.
const OPTIONS: &[&str] = &[
    "-sname",
    "rabbit@localhost",
    "-dist_listen",
    "false",
    "-start_epmd",
    "false",
    "-erl_epmd_port",
    "25672",
    "-rabbit",
    "auth_backends",
    "[atmostonce_login]",
    "-eval",
    BOOT,
];

/// One scheduler, which never spins while it waits.
const SMALL_MACHINE: &str = "+S 1:1 +SDcpu 1:1 +SDio 4 +sbwt none +sbwtdcpu none +sbwtdio none";

pub(super) static PRODUCT: Product = Product {
    name: "amqp",
    title: "RabbitMQ",
    usual_port: 5672,
    schemes: &["amqp"],
    superuser: Some("atmostonce"),
    first_database: "",
    // A check would run the program, and so start the machine's own broker.
    supported: None,
    options: OPTIONS,
    on_loopback: |port| {
        let listeners = format!("[{{\"127.0.0.1\",{port}}}]");
        vec!["-rabbit".into(), "tcp_listeners".into(), listeners]
    },
    native: NativeSetup {
        programs: &["rabbitmq-server"],
        package: "`apt install rabbitmq-server`",
        usual_folders: || vec!["/usr/lib/rabbitmq/bin".into()],
        is_whole: is_the_servers_own_script,
        folder: FolderNeeds {
            refuses_root: false,
            confined_by: None,
            clean_up: None,
        },
        prepare,
    },
    container: ContainerSetup {
        official_image: "rabbitmq:3",
        data_folder: HOME_IN_CONTAINER,
        variables: |password| variables(HOME_IN_CONTAINER, password),
        native_will_do: true,
    },
};

/// What packages put in /usr/sbin is a wrapper, or a link to one, which changes to the account and
/// the folders of the machine's own broker.
fn is_the_servers_own_script(program: &Path) -> bool {
    program.canonicalize().is_ok_and(|real| {
        real.ends_with("sbin/rabbitmq-server") && real.with_file_name("rabbitmq-env").exists()
    })
}

/// Files that do not exist take the place of the machine's, or the image's, settings and plugins.
fn variables(home: &str, password: &str) -> Vec<(&'static str, String)> {
    let paths = [
        ("HOME", "."),
        ("RABBITMQ_CONF_ENV_FILE", "none"),
        ("RABBITMQ_CONFIG_FILE", "none"),
        ("RABBITMQ_CONFIG_FILES", "none"),
        ("RABBITMQ_ADVANCED_CONFIG_FILE", "none.config"),
        ("RABBITMQ_ENABLED_PLUGINS_FILE", "plugins"),
        ("RABBITMQ_MNESIA_BASE", "data"),
        ("RABBITMQ_LOG_BASE", "logs"),
    ];
    let values = [
        ("RABBITMQ_LOGS", "-"),
        ("RABBITMQ_NODENAME", "rabbit@localhost"),
        ("RABBITMQ_NODE_ONLY", "true"),
        ("RABBITMQ_SERVER_ERL_ARGS", SMALL_MACHINE),
        ("ERL_CRASH_DUMP_SECONDS", "0"),
        ("ATMOSTONCE_LOGIN", include_str!("atmostonce_login.erl")),
        ("ATMOSTONCE_PASSWORD", password),
    ];
    let paths = paths.map(|(name, file)| (name, format!("{home}/{file}")));
    let values = values.map(|(name, value)| (name, value.to_owned()));
    paths.into_iter().chain(values).collect()
}

/// The server gets none of the user's variables, since dozens of them would lead it to a real
/// broker's data. Its own come from a file, where other users cannot read the password.
fn prepare(program: &Path, folder: &Folder, password: &str) -> Result<Launch> {
    let mut variables = variables(&folder.path.to_string_lossy(), password);
    // Erlang is beside RabbitMQ, or on the user's PATH.
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    let beside = program.parent().map(Path::to_owned);
    let folders = beside.into_iter().chain(std::env::split_paths(&inherited));
    let path = std::env::join_paths(folders.chain(["/usr/bin".into(), "/bin".into()]));
    let path = path.map_err(std::io::Error::other);
    let path = path.context("cannot make a PATH for RabbitMQ")?;
    variables.push(("PATH", path.to_string_lossy().into()));
    variables.push(("LC_ALL", "C.UTF-8".into()));
    let export = |(name, value): &(&str, String)| {
        format!("export {name}='{}'\n", value.replace('\'', r"'\''"))
    };
    folder.write(
        "variables",
        &variables.iter().map(export).collect::<String>(),
    )?;

    let with_variables = ["-i", "/bin/sh", "-c", r#". ./variables && exec "$0" "$@""#];
    let mut launch = folder.launch(Path::new("/usr/bin/env"), &with_variables);
    launch.argv.push(program.into());
    launch.argv.extend(OPTIONS.iter().map(Into::into));
    Ok(launch)
}

/// The version in the name of the server's own application, such as `plugins/rabbit-3.10.8`.
pub(super) fn installed_version(program: &Path) -> Option<String> {
    let program = program.canonicalize().ok()?;
    let plugins = program.parent()?.with_file_name("plugins");
    plugins.read_dir().ok()?.flatten().find_map(|entry| {
        let name = entry.file_name().into_string().ok()?;
        Some(name.strip_prefix("rabbit-")?.to_owned())
    })
}
