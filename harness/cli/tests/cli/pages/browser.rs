//! Headless Chromium, driven over its DevTools pipe: JSON messages, each ended by a zero byte.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(300);

pub struct Browser {
    child: Child,
    messages: Receiver<Value>,
    session: Option<Value>,
    sent: u64,
    events: Vec<Value>,
    _profile: TempDir,
}

impl Browser {
    /// `CHROMIUM` names another binary than `chromium`.
    pub fn open(page: &Path) -> Browser {
        let profile = tempfile::tempdir().unwrap();
        // No name resolves, so the browser's own services reach nothing either.
        let script = r#"exec "${CHROMIUM:-chromium}" --headless --no-sandbox --disable-gpu --no-first-run \
            --disable-background-networking --disable-component-update --host-resolver-rules='MAP * ~NOTFOUND' \
            --no-proxy-server --remote-debugging-pipe --user-data-dir="$0" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#;
        let mut command = Command::new("sh");
        command
            .args(["-c", script])
            .arg(profile.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let (sender, messages) = mpsc::channel();
        let mut pipe = BufReader::new(child.stdout.take().unwrap())
            .split(0)
            .map_while(Result::ok);
        std::thread::spawn(move || {
            pipe.try_for_each(|bytes| sender.send(serde_json::from_slice(&bytes).unwrap()).ok())
        });

        let mut browser = Browser {
            child,
            messages,
            session: None,
            sent: 0,
            events: Vec::new(),
            _profile: profile,
        };
        let target =
            browser.call("Target.createTarget", json!({ "url": "about:blank" }))["targetId"].take();
        let mut attached = browser.call(
            "Target.attachToTarget",
            json!({ "targetId": target, "flatten": true }),
        );
        browser.session = Some(attached["sessionId"].take());
        for domain in ["Page", "Runtime", "Network", "Log"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.call(
            "Emulation.setFocusEmulationEnabled",
            json!({ "enabled": true }),
        );
        browser.go(page, "");
        browser
    }

    pub fn go(&mut self, page: &Path, fragment: &str) {
        self.events
            .retain(|event| event["method"] != "Page.loadEventFired");
        self.call(
            "Page.navigate",
            json!({ "url": format!("file://{}{fragment}", page.display()) }),
        );
        while self
            .events
            .iter()
            .all(|event| event["method"] != "Page.loadEventFired")
        {
            let event = self.next();
            self.events.push(event);
        }
    }

    fn next(&self) -> Value {
        self.messages
            .recv_timeout(PATIENCE)
            .expect("Chromium does not answer; is it installed?")
    }

    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.sent += 1;
        let mut message = json!({ "id": self.sent, "method": method, "params": params });
        self.session
            .iter()
            .for_each(|session| message["sessionId"] = session.clone());
        // If it has gone, `next` says so.
        let _ = self
            .child
            .stdin
            .as_ref()
            .unwrap()
            .write_all(format!("{message}\0").as_bytes());
        loop {
            let mut message = self.next();
            if message["id"] == self.sent {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            }
            self.events.push(message);
        }
    }

    #[track_caller]
    pub fn eval(&mut self, expression: &str) -> Value {
        let mut answer = self.call(
            "Runtime.evaluate",
            json!({ "expression": expression, "returnByValue": true }),
        );
        assert!(
            answer["exceptionDetails"].is_null(),
            "{expression}: {answer}"
        );
        answer["result"]["value"].take()
    }

    /// The text of the first element that matches.
    #[track_caller]
    pub fn text(&mut self, selector: &str) -> String {
        self.eval(&format!("document.querySelector({selector:?}).textContent"))
            .as_str()
            .unwrap()
            .to_owned()
    }

    pub fn count(&mut self, selector: &str) -> u64 {
        self.eval(&format!("document.querySelectorAll({selector:?}).length"))
            .as_u64()
            .unwrap()
    }

    #[track_caller]
    pub fn click(&mut self, selector: &str) {
        self.eval(&format!("document.querySelector({selector:?}).click()"));
    }

    pub fn press(&mut self, key: &str) {
        let codes = [
            ("Tab", 9),
            ("Enter", 13),
            ("Escape", 27),
            ("ArrowLeft", 37),
            ("ArrowDown", 40),
        ];
        let code = codes.into_iter().find(|(name, _)| *name == key).unwrap().1;
        for kind in ["rawKeyDown", "keyUp"] {
            self.call(
                "Input.dispatchKeyEvent",
                json!({ "type": kind, "key": key, "windowsVirtualKeyCode": code }),
            );
        }
    }

    /// No script failed, nothing was refused, and nothing but pages was asked for.
    #[track_caller]
    pub fn stayed_quiet(&mut self) {
        self.eval("0");
        let noisy = |event: &&Value| match event["method"].as_str().unwrap_or_default() {
            "Runtime.exceptionThrown" | "Log.entryAdded" | "Page.javascriptDialogOpening" => true,
            "Network.requestWillBeSent" => event["params"]["type"] != "Document",
            _ => false,
        };
        assert_eq!(self.events.iter().find(noisy), None);
    }
}

impl Drop for Browser {
    /// It ends, with its helpers, when its pipe closes.
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        while self.messages.recv_timeout(Duration::from_secs(30)).is_ok() {}
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
