//! How a MySQL server is found and started.

use std::path::{Path, PathBuf};

use atmostonce_sandbox::Launch;

use crate::error::Result;
use crate::folder::{Folder, FolderNeeds};
use crate::product::{ContainerSetup, NativeSetup, Product};
use crate::version::Supported;

/// A server that does not know a `loose` option ignores it.
const OPTIONS: &[&str] = &[
    "--max-connections=800",
    "--skip-name-resolve",
    // Faults cut handshakes short, and MySQL would ban the host for it.
    "--host-cache-size=0",
    // A session's thread is told from a housekeeper's by when it started.
    "--thread-cache-size=0",
    "--skip-log-bin",
    "--innodb-flush-log-at-trx-commit=2",
    "--innodb-buffer-pool-size=64M",
    "--innodb-use-native-aio=OFF",
    "--performance-schema=OFF",
    "--loose-innodb-log-buffer-size=8M",
    "--loose-innodb-log-writer-threads=OFF",
    "--loose-innodb-redo-log-capacity=32M",
    "--loose-mysqlx=OFF",
    "--loose-auto-generate-certs=OFF",
    "--loose-sha256-password-auto-generate-rsa-keys=OFF",
];

const USUAL_FOLDERS: [&str; 3] = ["/usr/sbin", "/usr/libexec", "/usr/local/mysql/bin"];

pub(super) static PRODUCT: Product = Product {
    name: "mysql",
    title: "MySQL",
    usual_port: 3306,
    schemes: &["mysql"],
    superuser: Some("root"),
    first_database: "",
    supported: Some(Supported {
        oldest: (8, "8.0"),
        other_products: &["MariaDB", "TiDB", "Vitess"],
    }),
    options: OPTIONS,
    on_loopback: |port| vec!["--bind-address=127.0.0.1".into(), format!("--port={port}")],
    native: NativeSetup {
        programs: &["mysqld"],
        package: "8.4 from dev.mysql.com, or conda-forge's `mysql-server`",
        usual_folders: || USUAL_FOLDERS.map(PathBuf::from).into(),
        is_whole: |_| true,
        folder: FolderNeeds {
            refuses_root: false,
            confined_by: Some("/etc/apparmor.d/usr.sbin.mysqld"),
            clean_up: None,
        },
        prepare,
    },
    container: ContainerSetup {
        official_image: "mysql:8.4",
        data_folder: "/var/lib/mysql",
        variables,
        native_will_do: false,
    },
};

fn variables(password: &str) -> Vec<(&'static str, String)> {
    vec![
        ("MYSQL_ROOT_PASSWORD", password.into()),
        ("MYSQL_INITDB_SKIP_TZINFO", "1".into()),
    ]
}

fn prepare(program: &Path, folder: &Folder, password: &str) -> Result<Launch> {
    let accounts = format!(
        "create user root@'%' identified by '{password}';\n\
         grant all on *.* to root@'%' with grant option;\n\
         alter user root@localhost identified by '{password}';\n"
    );
    folder.write("accounts.sql", &accounts)?;
    let path = folder.path.display();
    let data = format!("--datadir={path}/data");
    let scratch = format!("--tmpdir={path}");
    let mut base = vec!["--no-defaults", &data, &scratch, "--secure-file-priv=NULL"];
    base.extend(OPTIONS);
    if nix::unistd::geteuid().is_root() {
        base.push("--user=root");
    }
    let init_file = format!("--init-file={path}/accounts.sql");
    let once = ["--initialize-insecure", &init_file];
    if !folder.has_data() {
        folder.initialise(&folder.launch(program, &[&base[..], &once].concat()))?;
    }
    // The socket's path is relative, because a whole one may be too long.
    base.push("--socket=mysqld.sock");
    Ok(folder.launch(program, &base))
}
