//! How a Redis server is found and started.

use crate::folder::FolderNeeds;
use crate::product::{ContainerSetup, NativeSetup, Product};

/// Only loopback can reach it in either mode. It has no password, since many programs take only
/// host and port.
const OPTIONS: &[&str] = &[
    "--save",
    "",
    "--databases",
    "256",
    "--appendonly",
    "no",
    "--protected-mode",
    "no",
];

pub(super) static PRODUCT: Product = Product {
    name: "redis",
    title: "Redis",
    usual_port: 6379,
    schemes: &["redis"],
    superuser: None,
    first_database: "0",
    supported: None,
    options: OPTIONS,
    on_loopback: |port| {
        ["--bind", "127.0.0.1", "--port", &port.to_string()]
            .map(String::from)
            .into()
    },
    native: NativeSetup {
        programs: &["redis-server", "valkey-server"],
        package: "`apt install redis-server`",
        usual_folders: || vec!["/usr/local/bin".into(), "/usr/bin".into()],
        is_whole: |_| true,
        folder: FolderNeeds {
            refuses_root: false,
            confined_by: None,
            clean_up: None,
        },
        prepare: |program, folder, _| Ok(folder.launch(program, OPTIONS)),
    },
    container: ContainerSetup {
        official_image: "redis:7",
        data_folder: "/data",
        variables: |_| Vec::new(),
        native_will_do: true,
    },
};
