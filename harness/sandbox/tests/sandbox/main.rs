//! Real processes under real supervisors. This has its own `main`, because supervisors are this
//! executable.

use std::time::Duration;

use atmostonce_sandbox::{Launch, Output};
use tokio::io::{AsyncRead, AsyncReadExt};

/// Makes a list of tests out of async functions.
macro_rules! tests {
    ($($test:ident),* $(,)?) => {
        pub fn tests() -> Vec<libtest_mimic::Trial> {
            let name = |test| format!("{}::{test}", module_path!().replace("sandbox::", ""));
            vec![$(libtest_mimic::Trial::test(name(stringify!($test)), || {
                crate::block_on($test());
                Ok(())
            })),*]
        }
    };
}

mod clock;
mod files;
mod network;
mod processes;
mod templates;
mod view;

fn main() {
    atmostonce_sandbox::serve_if_supervisor();
    clock::act_as_rust_program_if_asked();
    processes::act_as_harness_if_asked();
    let tests = [
        processes::tests(),
        files::tests(),
        clock::tests(),
        network::tests(),
        view::tests(),
        templates::tests(),
    ]
    .into_iter()
    .flatten()
    .collect();
    libtest_mimic::run(&libtest_mimic::Arguments::from_args(), tests).exit();
}

fn block_on(test: impl Future<Output = ()>) {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    runtime.block_on(async {
        tokio::time::timeout(Duration::from_secs(120), test)
            .await
            .expect("the test hangs")
    });
}

fn sh(script: &str) -> Launch {
    Launch {
        argv: ["sh", "-c", script].map(Into::into).into(),
        ..Launch::default()
    }
}

fn python(code: &str) -> Launch {
    Launch {
        argv: ["python3", "-c", code].map(Into::into).into(),
        ..Launch::default()
    }
}

async fn line(output: &mut Output) -> String {
    let mut line = Vec::new();
    while let byte = output.stdout.read_u8().await.unwrap()
        && byte != b'\n'
    {
        line.push(byte);
    }
    String::from_utf8(line).unwrap()
}

async fn rest(pipe: &mut (impl AsyncRead + Unpin)) -> String {
    let mut text = String::new();
    pipe.read_to_string(&mut text).await.unwrap();
    text
}

async fn eventually(mut holds: impl FnMut() -> bool) {
    while !holds() {
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
}
