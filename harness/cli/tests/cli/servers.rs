//! What a user sees of the database servers themselves: their errors, their end, and `doctor`.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use atmostonce_servers::{Mode, Servers, Spec, engine};

use crate::databases::{PAYMENTS, with_local_images};
use crate::project::{BINARY, Project, explore};

const IMAGE: &str = "atmostonce-test-postgres:local";

#[track_caller]
pub fn wait_until(what: &str, mut has_happened: impl FnMut() -> bool) {
    let started = Instant::now();
    while !has_happened() {
        assert!(
            started.elapsed() < Duration::from_secs(180),
            "waited in vain until {what}"
        );
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Starts a run on Postgres whose job writes down the server's data folder and port, and then
/// waits.
fn start_stuck(project: &Project, link: &str, mode: &str) -> (Child, String) {
    let job = "psql $DB -Atc 'show data_directory' -c 'show port' >t; mv t server; exec tail -f /dev/null";
    project.write(
        "pay.toml",
        format!("job.pay.command = \"{job}\"\n[postgres.db]\nenv = 'DB'\n{link}"),
    );
    let mut command = project.command(&["run", "pay.toml", "--db", mode]);
    let mut harness = with_local_images(&mut command)
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    wait_until("the job ran", || {
        project.path("server").exists() || harness.try_wait().unwrap().is_some()
    });
    (harness, project.read("server"))
}

fn signal(mut harness: Child, name: &str) {
    assert!(
        Command::new("sh")
            .arg("-c")
            .arg(format!("kill -{name} {}", harness.id()))
            .status()
            .unwrap()
            .success()
    );
    harness.wait().unwrap();
}

#[test]
fn after_sigkill_no_native_server_and_no_data_is_left() {
    let (harness, server) = start_stuck(&Project::new(), "", "native");
    let (data, port) = server.trim().split_once('\n').unwrap();
    let (folder, address) = (
        std::path::Path::new(data).parent().unwrap(),
        format!("127.0.0.1:{port}"),
    );
    assert!(folder.exists() && TcpStream::connect(&address).is_ok());
    signal(harness, "KILL");
    wait_until("the server was gone", || {
        !folder.exists() && TcpStream::connect(&address).is_err()
    });
}

#[test]
fn after_sigkill_no_container_is_left() {
    let (harness, _) = start_stuck(&Project::new(), "", "container");
    let filter = format!("label=atmostonce.pid={}", harness.id());
    let containers = || {
        let list = Command::new("docker")
            .args(["ps", "--all", "--quiet", "--filter", &filter])
            .output()
            .unwrap();
        assert!(list.status.success());
        String::from_utf8(list.stdout).unwrap().lines().count()
    };
    assert_eq!(containers(), 1);
    signal(harness, "KILL");
    wait_until("the container was gone", || containers() == 0);
}

#[test]
fn after_an_interrupt_or_sigkill_a_users_server_has_only_its_own_databases_and_roles() {
    let users = Servers::new(Mode::Native)
        .template(&Spec::new(engine("postgres").unwrap()))
        .unwrap()
        .checkout()
        .unwrap();
    let databases = || {
        users
            .query("select datname from pg_database union select rolname from pg_roles order by 1")
            .unwrap()
    };
    let before = databases();
    for name in ["INT", "KILL"] {
        let project = Project::new();
        let (harness, _) = start_stuck(&project, &format!("url = '{}'", users.url()), "auto");
        assert_eq!(databases().len(), before.len() + 3);
        signal(harness, name);
        wait_until("the databases and the role were dropped", || {
            databases() == before
        });
    }
}

#[test]
fn a_server_that_cannot_start_gives_the_end_of_its_log() {
    let project = Project::new();
    project.write(
        "pay.toml",
        "job.pay.command = 'true'\nredis.cache.env = 'CACHE'\n",
    );
    project.write(
        "bin/redis-server",
        "#!/bin/sh\nseq 1000 1100\necho out of memory >&2\nexit 1\n",
    );
    fs::set_permissions(
        project.path("bin/redis-server"),
        fs::Permissions::from_mode(0o755),
    )
    .unwrap();
    let path = format!("{}:/usr/bin:/bin", project.path("bin").display());
    let ran = project.finish(
        project
            .command(&["run", "pay.toml", "--db", "native"])
            .env("PATH", path),
    );
    ran.exits(2)
        .says("link `cache`: Redis could not start")
        .says("1100")
        .says("out of memory");
    assert!(!ran.text.contains("1000"), "{}", ran.text);
}

#[test]
fn an_installed_server_that_is_not_supported_is_passed_over_or_refused_by_name() {
    let project = Project::new();
    for (program, version) in [
        ("postgres", "postgres (PostgreSQL) 12.9"),
        ("initdb", ""),
        ("mysqld", "mysqld  Ver 10.11.6-MariaDB for Linux"),
    ] {
        project.write(
            &format!("bin/{program}"),
            format!("#!/bin/sh\necho '{version}'\n"),
        );
        fs::set_permissions(
            project.path(&format!("bin/{program}")),
            fs::Permissions::from_mode(0o755),
        )
        .unwrap();
    }
    let ran = project.finish(
        project
            .command(&["doctor"])
            .env("PATH", project.path("bin")),
    );
    assert!(!ran.text.contains("12.9 at"), "{}", ran.text);
    // A real MySQL may be where packages put it.
    let has_real_mysql =
        ran.text.contains("Available  MySQL, native") && !ran.text.contains("10.11.6");
    assert!(
        has_real_mysql || ran.text.contains("MySQL, native: MariaDB is not supported"),
        "{}",
        ran.text
    );
}

#[test]
fn a_harness_that_is_itself_in_a_container_reaches_the_container_of_its_database() {
    let project = Project::new();
    project.write(
        "pay.toml",
        format!(
            r#"job.pay.command = "psql $DB -c 'insert into payments values (7)'"
               postgres.db = {{ env = "DB", schema = "schema.sql", image = "{IMAGE}" }}
               effects.sql = "{PAYMENTS}""#
        ),
    );
    project.write("schema.sql", "create table payments (order_id int)");
    let mount = |from: &str, to: &str| format!("--volume={from}:{to}");
    let mut docker = project.program("docker");
    docker.args([
        "run",
        "--rm",
        "--network=none",
        "--workdir=/project",
        "--entrypoint=/atmostonce",
    ]);
    docker.args([
        mount(BINARY, "/atmostonce:ro"),
        mount("/var/run/docker.sock", "/var/run/docker.sock"),
    ]);
    // The reports stay in the container, since they would be root's.
    docker.args(["pay.toml", "schema.sql"].map(|name| {
        mount(
            project.path(name).to_str().unwrap(),
            &format!("/project/{name}"),
        )
    }));
    docker.args([
        IMAGE,
        "run",
        "pay.toml",
        "--db",
        "container",
        "--fault",
        "drop-reply at db INSERT payments #1",
    ]);
    project.finish(&mut docker).exits(0);
}

#[test]
fn a_container_that_cannot_start_gives_the_end_of_its_log() {
    let scenario = "job.pay.command = 'true'\npostgres.db = { env = 'DB', image = 'atmostonce-test-redis:local' }";
    explore(scenario, &[])
        .exits(2)
        .says("Postgres could not start")
        .says("fsync");
}

#[test]
fn a_server_of_the_users_that_is_not_there_is_named() {
    let port = atmostonce_sandbox::Port::reserve().unwrap();
    let url = format!("mysql://root:hunter2@127.0.0.1:{}", port.number());
    let ran = explore(
        &format!("job.pay.command = 'true'\nmysql.db = {{ env = 'DB', url = '{url}' }}"),
        &[],
    );
    ran.exits(2).says(&format!(
        "cannot reach the MySQL server at 127.0.0.1:{}",
        port.number()
    ));
    assert!(!ran.text.contains("hunter2"), "{}", ran.text);
}

#[test]
fn a_users_server_is_not_touched_if_the_scenario_would_restart_it_or_go_round_the_link() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let url = format!("postgres://{}", listener.local_addr().unwrap());
    for (keys, cause) in [
        (
            format!("url = '{url}', restart = true"),
            "cannot be restarted",
        ),
        (
            format!("url = '{url}?host=127.0.0.1'"),
            "may not have the parameter `host`",
        ),
    ] {
        explore(
            &format!("job.pay.command = 'true'\npostgres.db = {{ env = 'DB', {keys} }}"),
            &[],
        )
        .exits(2)
        .says(cause);
    }
    assert!(listener.accept().is_err());
}

#[test]
fn doctor_says_what_is_here_and_how_to_get_the_rest() {
    let project = Project::new();
    let mut doctor = project.command(&["doctor"]);
    let ran = project
        .finish(with_local_images(&mut doctor).env("ATMOSTONCE_MYSQL_IMAGE", "localhost/absent"));
    for what in [
        "File points",
        "Skipping clock",
        "Docker",
        "Postgres, native",
        "Postgres, container",
        "MySQL, native",
    ] {
        ran.exits(0).says(&format!("Available  {what}: "));
    }
    ran.says("Missing  MySQL, container")
        .says("docker pull localhost/absent");

    let no_docker = format!(
        "unix://{}",
        std::env::temp_dir()
            .join("atmostonce-no-such.sock")
            .display()
    );
    project
        .finish(doctor.env("DOCKER_HOST", no_docker))
        .exits(0)
        .says("Missing  Docker")
        .says("Start Docker");
}
