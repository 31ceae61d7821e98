//! Real clients, in their default settings, against a host that only the sandbox knows.

#![expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but builds with only a C compiler"
)]

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{
    ClientConfig, ClientConnection, RootCertStore, ServerConfig, ServerConnection, StreamOwned,
};

use crate::project::{Project, Ran, fixture};

const HOST: &str = "pay.example.test";
const URL: &str = "https://pay.example.test";

/// Runs without the variables that name roots on this machine, so each client starts from its own.
fn run(project: &Project, args: &[&str]) -> Ran {
    let mut command = project.offline(&[&["run"], args].concat());
    for (name, _) in std::env::vars_os() {
        let marks = ["SSL_", "CA_BUNDLE", "CA_CERTS"];
        if marks
            .iter()
            .any(|mark| name.to_string_lossy().contains(mark))
        {
            command.env_remove(name);
        }
    }
    project.finish(&mut command)
}

/// The script posts to each of these paths, and again if that fails. With each first reply lost,
/// each post must happen twice.
#[track_caller]
fn loses_replies(project: &Project, script: &str, paths: &[&str]) {
    let faults = paths.iter();
    let faults: Vec<_> = faults
        .map(|path| format!("drop-reply at {HOST} POST /{path} #1"))
        .collect();
    let mut args: Vec<&str> = faults.iter().flat_map(|fault| ["--fault", fault]).collect();
    args.extend(["--", "sh", "-c", script]);
    let ran = run(project, &args);
    let effects = &ran.exits(1).trial(&faults.join("; "))["effects"];
    let counts: Vec<_> = effects.as_object().unwrap().values().collect();
    assert_eq!(counts, vec![2; paths.len()], "{}", ran.text);
}

/// With no variable to help it, a client must find the authority in the files that it reads.
fn with_no_variables(command: &str) -> String {
    format!(r#"env -i PATH="$PATH" {command}"#)
}

fn twice(command: &str) -> String {
    format!("{command} || {command}")
}

#[test]
fn curl_trusts_the_link_directly_through_any_proxy_and_with_no_variables() {
    let ways = [
        ("direct", "curl".to_owned()),
        ("bare", with_no_variables("curl")),
        ("old", "curl --tls-max 1.2".into()),
        ("tunnel", "https_proxy=http://proxy.test:3128 curl".into()),
        ("secure", "https_proxy=https://proxy.test curl".into()),
        ("socks4", "curl -x socks4a://proxy.test".into()),
        ("socks5", "curl -x socks5h://me:pw@proxy.test".into()),
    ];
    let post = |(path, curl): &(_, _)| twice(&format!("{curl} -fsS -d order=42 {URL}/{path}"));
    let script = ways.each_ref().map(post).join("\n");
    loses_replies(&Project::new(), &script, &ways.map(|(path, _)| path));
}

const LIBRARIES: [&str; 6] = [
    "ssl",
    "requests",
    "httpx",
    "aiohttp",
    "botocore AmazonSQS.SendMessage",
    "stripe",
];

#[test]
fn pythons_libraries_trust_the_link() {
    let script = format!("python3 '{}' {URL}", fixture("tls/pay.py"));
    loses_replies(&Project::new(), &script, &LIBRARIES);
}

#[test]
fn pythons_libraries_trust_the_link_with_no_variables() {
    let script = format!("python3 '{}' {URL}", fixture("tls/pay.py"));
    loses_replies(&Project::new(), &with_no_variables(&script), &LIBRARIES);
}

#[test]
fn node_trusts_the_link() {
    let node = format!("node '{}' {URL}", fixture("tls/pay.mjs"));
    loses_replies(&Project::new(), &twice(&node), &["node"]);
}

#[test]
fn ruby_trusts_the_link() {
    let ruby = format!("ruby '{}' {URL}", fixture("tls/pay.rb"));
    loses_replies(&Project::new(), &twice(&ruby), &["ruby"]);
}

#[test]
fn go_trusts_the_link() {
    let project = Project::new();
    let build = format!("go build '{}'", fixture("tls/pay.go"));
    project.finish(&mut project.shell(&build)).exits(0);
    loses_replies(&project, &twice(&format!("./pay {URL}")), &["go"]);
}

#[test]
fn java_trusts_the_link() {
    let project = Project::new();
    let build = format!("javac -d . '{}'", fixture("tls/Pay.java"));
    project.finish(&mut project.shell(&build)).exits(0);
    let java = format!("java -XX:TieredStopAtLevel=1 Pay {URL}");
    loses_replies(&project, &twice(&java), &["java"]);
}

/// It runs itself as the job, which saves building a program.
#[test]
fn rusts_native_roots_trust_the_link() {
    if std::env::var_os("AS_THE_JOB").is_none() {
        let job = format!(
            "AS_THE_JOB=1 '{}' --exact tls::rusts_native_roots_trust_the_link",
            std::env::current_exe().unwrap().display()
        );
        return loses_replies(&Project::new(), &twice(&job), &["rust"]);
    }
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    let config = ClientConfig::builder()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let client = ClientConnection::new(Arc::new(config), HOST.try_into().unwrap()).unwrap();
    let mut stream = StreamOwned::new(client, TcpStream::connect((HOST, 443)).unwrap());
    stream.write_all(b"POST /rust HTTP/1.1\r\n\r\n").unwrap();
    stream.read_exact(&mut [0]).unwrap();
}

#[test]
fn a_client_with_roots_of_its_own_is_an_error_even_if_the_program_shrugs() {
    let python = "import ssl, sys, urllib.request as r; \
                  r.urlopen(sys.argv[1], context=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))";
    // One says why it leaves, and the other only leaves.
    for client in [
        format!("python3 -c '{python}'"),
        format!("NODE_EXTRA_CA_CERTS= node '{}'", fixture("tls/pay.mjs")),
    ] {
        let script = format!("{client} {URL}; atmostonce effect paid");
        run(&Project::new(), &["--", "sh", "-c", &script])
            .exits(2)
            .says(&format!("a client of {HOST}"))
            .says("the link's certificate");
    }
}

/// Answers each request with a 200, as `localhost` with the project's `key.pem` and `cert.pem`.
fn secure_server(project: &Project) -> u16 {
    let certificate = CertificateDer::from_pem_file(project.path("cert.pem")).unwrap();
    let key = PrivateKeyDer::from_pem_file(project.path("key.pem")).unwrap();
    let config = ServerConfig::builder()
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key);
    let config = Arc::new(config.unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let server = ServerConnection::new(config.clone()).unwrap();
            let mut stream = StreamOwned::new(server, socket);
            if stream.read(&mut [0; 4096]).is_ok() {
                let _ = stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n");
            }
        }
    });
    port
}

#[test]
fn an_https_upstream_is_reached_only_if_its_certificate_is_trusted() {
    let project = Project::new();
    let make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=x \
                -addext subjectAltName=DNS:localhost -addext basicConstraints=critical,CA:FALSE \
                -keyout key.pem -out cert.pem";
    project.finish(&mut project.shell(make)).exits(0);
    let scenario = format!(
        "job.pay.command = '{}'
         http.api.env = 'API_URL'
         http.api.upstream = 'https://localhost:{}'
         http.api.route = [{{ request = 'POST /pay', effect = 'charge' }}]",
        twice("curl -fsS -X POST https${API_URL#http}/pay"),
        secure_server(&project)
    );
    project.write("pay.toml", scenario);
    let fault = "drop-reply at api POST /pay #1";
    let args = ["run", "pay.toml", "--fault", fault];
    let mut trusting = project.command(&args);
    trusting.env("SSL_CERT_FILE", project.path("cert.pem"));
    project.finish(&mut trusting).finds("at-most-once", fault);
    let doubting = project.run(&args);
    doubting.exits(2).says("TLS with localhost failed");
}
