//! What a user sees of the database servers themselves: their errors, their end, and `doctor`.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use atmostonce_servers::{Database, Mode, Servers, Spec, engine};

use crate::databases::{PAYMENTS, with_local_images};
use crate::project::{Args, BINARY, Project, explore};

const IMAGE: &str = "atmostonce-test-postgres:local";

#[track_caller]
pub fn wait_until(what: &str, mut has_happened: impl FnMut() -> bool) {
    let started = Instant::now();
    while !has_happened() {
        let is_in_time = started.elapsed() < Duration::from_secs(180);
        assert!(is_in_time, "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Starts a run on Postgres whose job writes down the server's data folder and port, and then
/// waits.
fn start_stuck(project: &Project, link: &str, mode: &str) -> (Child, String) {
    let job = "psql $DB -Atc 'show data_directory' -c 'show port' >t; mv t server; \
        exec tail -f /dev/null";
    let scenario = format!("job.pay.command = \"{job}\"\n[postgres.db]\nenv = 'DB'\n{link}");
    project.write("pay.toml", scenario);
    let mut command = project.command_writing_here(&format!("run pay.toml --db {mode}"));
    with_local_images(&mut command).stdout(Stdio::null());
    let mut harness = command.spawn().unwrap();
    wait_until("the job ran", || {
        project.path("server").exists() || harness.try_wait().unwrap().is_some()
    });
    (harness, project.read("server"))
}

/// Sends the signal, and gives the exit code.
pub fn signal(mut harness: Child, name: &str) -> Option<i32> {
    let kill = format!("kill -{name} {}", harness.id());
    let status = Command::new("sh").args(["-c", &kill]).status();
    assert!(status.unwrap().success());
    harness.wait().unwrap().code()
}

/// A database on a server that plays the user's own.
pub fn users_postgres() -> Database {
    let spec = Spec::new(engine("postgres").unwrap());
    let servers = Servers::new(Mode::Native);
    servers.template(&spec).unwrap().checkout().unwrap()
}

#[test]
fn after_sigkill_no_native_server_and_no_data_is_left() {
    let (harness, server) = start_stuck(&Project::new(), "", "native");
    let (data, port) = server.trim().split_once('\n').unwrap();
    let folder = std::path::Path::new(data).parent().unwrap();
    let address = format!("127.0.0.1:{port}");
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
    let users = users_postgres();
    let names = "select datname from pg_database union select rolname from pg_roles order by 1";
    let databases = || users.query(names).unwrap();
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
    let scenario = "job.pay.command = 'true'\nredis.cache.env = 'CACHE'\n";
    let project = Project::with("pay.toml", scenario);
    let server = "#!/bin/sh\nseq 1000 1100\necho out of memory >&2\nexit 1\n";
    project.write_executable("bin/redis-server", server);
    let path = format!("{}:/usr/bin:/bin", project.path("bin").display());
    let ran = project.run_with_env("run pay.toml --db native", "PATH", path);
    ran.exits(2)
        .says("link `cache`: Redis could not start")
        .says("1100")
        .says("out of memory")
        .lacks("1000");
}

#[test]
fn an_installed_server_that_is_not_supported_is_passed_over_or_refused_by_name() {
    let project = Project::new();
    for (program, version) in [
        ("postgres", "postgres (PostgreSQL) 12.9"),
        ("initdb", ""),
        ("mysqld", "mysqld  Ver 10.11.6-MariaDB for Linux"),
    ] {
        let script = format!("#!/bin/sh\necho '{version}'\n");
        project.write_executable(&format!("bin/{program}"), &script);
    }
    let ran = project.run_with_env("doctor", "PATH", project.path("bin"));
    ran.lacks("12.9 at");
    // A real MySQL may be where packages put it.
    let has_real_mysql =
        ran.text.contains("Available  MySQL, native") && !ran.text.contains("10.11.6");
    if !has_real_mysql {
        ran.says("MySQL, native: MariaDB is not supported");
    }
}

#[test]
fn a_harness_that_is_itself_in_a_container_reaches_the_container_of_its_database() {
    let scenario = format!(
        r#"job.pay.command = "psql $DB -c 'insert into payments values (7)'"
               postgres.db = {{ env = "DB", schema = "schema.sql", image = "{IMAGE}" }}
               effects.sql = "{PAYMENTS}""#
    );
    let project = Project::with("pay.toml", scenario);
    project.write("schema.sql", "create table payments (order_id int)");
    let mut docker = project.program("docker");
    docker.args("run --rm --network=none --workdir=/project --entrypoint=/atmostonce".words());
    docker.arg(format!("--volume={BINARY}:/atmostonce:ro"));
    docker.arg("--volume=/var/run/docker.sock:/var/run/docker.sock");
    // The reports stay in the container, since they would be root's.
    for name in ["pay.toml", "schema.sql"] {
        let path = project.path(name);
        docker.arg(format!("--volume={}:/project/{name}", path.display()));
    }
    let run = "run pay.toml --db container --fault 'drop-reply at db INSERT payments #1'";
    docker.arg(IMAGE).args(run.words());
    project.finish(&mut docker).exits(0);
}

#[test]
fn a_container_that_cannot_start_gives_the_end_of_its_log() {
    let scenario = "job.pay.command = 'true'\n\
        postgres.db = { env = 'DB', image = 'atmostonce-test-redis:local' }";
    explore(scenario, "")
        .exits(2)
        .says("Postgres could not start")
        .says("fsync");
}

#[test]
fn a_server_of_the_users_that_is_not_there_is_named() {
    let port = atmostonce_sandbox::Port::reserve().unwrap();
    let address = format!("127.0.0.1:{}", port.number());
    let link = format!("mysql.db = {{ env = 'DB', url = 'mysql://root:hunter2@{address}' }}");
    explore(&format!("job.pay.command = 'true'\n{link}"), "")
        .exits(2)
        .says(&format!("cannot reach the MySQL server at {address}"))
        .lacks("hunter2");
}

#[test]
fn a_users_server_is_not_touched_if_the_scenario_would_restart_it_or_go_round_the_link() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let url = format!("postgres://{}", listener.local_addr().unwrap());
    let refused = |keys: &str, cause| {
        let scenario = format!("job.pay.command = 'true'\npostgres.db = {{ env = 'DB', {keys} }}");
        explore(&scenario, "").exits(2).says(cause);
    };
    let restart = format!("url = '{url}', restart = true");
    refused(&restart, "cannot be restarted");
    let detour = format!("url = '{url}?host=127.0.0.1'");
    refused(&detour, "may not have the parameter `host`");
    assert!(listener.accept().is_err());
}

#[test]
fn doctor_says_what_is_here_and_how_to_get_the_rest() {
    let project = Project::new();
    let mut doctor = project.command("doctor");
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

    let socket = std::env::temp_dir().join("atmostonce-no-such.sock");
    let no_docker = format!("unix://{}", socket.display());
    project
        .finish(doctor.env("DOCKER_HOST", no_docker))
        .exits(0)
        .says("Missing  Docker")
        .says("Start Docker");
}
