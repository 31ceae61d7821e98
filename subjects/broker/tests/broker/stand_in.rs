//! A broker whose every answer the test gives, to show what the client and its publisher do with a
//! wrong one.

use axum::Router;
use axum::body::Bytes;
use axum::extract::Path;
use axum::routing::post;
use serde_json::{Value, json};
use subject_broker::{Capture, Ending, Outcome};
use tokio::sync::{mpsc, oneshot};

use crate::rig::{Rig, execution, in_time, listen, request};

pub struct StandIn {
    requests: mpsc::Receiver<Asked>,
}

pub struct Asked {
    verb: String,
    pub body: Value,
    answer: oneshot::Sender<String>,
}

pub struct Publisher {
    pub url: String,
    pub token: String,
}

impl StandIn {
    pub async fn start() -> (Self, Rig) {
        let (sender, requests) = mpsc::channel(1);
        let handler = post(
            move |Path((_, verb)): Path<(String, String)>, body: Bytes| async move {
                let (answer, answered) = oneshot::channel();
                let _ = sender
                    .send(Asked {
                        verb,
                        body: serde_json::from_slice(&body).unwrap(),
                        answer,
                    })
                    .await;
                answered.await.unwrap_or_default()
            },
        );
        let url = listen(Router::new().route("/executions/{id}/{verb}", handler)).await;
        (Self { requests }, Rig::with_broker_at(url).await)
    }

    pub async fn expect(&mut self, verb: &str) -> Asked {
        let asked = in_time(self.requests.recv()).await.unwrap();
        assert_eq!(asked.verb, verb);
        asked
    }

    pub async fn until_poll(&mut self) -> (Asked, Publisher) {
        self.expect("prepare").await.answer(Value::Null);
        self.expect("start").await.answer(Value::Null);
        let poll = self.expect("poll").await;
        let field = |name: &str| poll.body["publisher"][name].as_str().unwrap().to_owned();
        let publisher = Publisher {
            url: field("url"),
            token: field("token"),
        };
        (poll, publisher)
    }

    pub fn was_asked_nothing_more(&self) -> bool {
        self.requests.is_empty()
    }
}

impl Asked {
    pub fn answer(self, answer: Value) {
        let _ = self.answer.send(answer.to_string());
    }
}

impl Publisher {
    pub async fn write(&self, kind: &str, offset: u64, bytes: &'static str) -> (u16, Value) {
        let url = format!("{}/captures/{}/{kind}/{offset}", self.url, execution("t"));
        request("PUT", &url, &self.token, bytes).await.unwrap()
    }

    pub async fn seal(&self, receipt: &Value) -> u16 {
        let url = format!("{}/captures/{}/seal", self.url, execution("t"));
        request("POST", &url, &self.token, receipt.to_string())
            .await
            .unwrap()
            .0
    }
}

/// The receipt of the first call of the turn `t`.
pub fn receipt(stdout: &str) -> Value {
    let stdout = Capture::complete(stdout.as_bytes());
    let stderr = Capture::complete(b"");
    let ending = Ending {
        outcome: Outcome::Exited { code: 0 },
        stdout,
        stderr,
        contained: true,
    };
    let identity = json!({ "session": "s", "turn": "t", "call": "1" });
    json!({ "format": 1, "execution": execution("t"), "identity": identity, "ending": ending })
}
