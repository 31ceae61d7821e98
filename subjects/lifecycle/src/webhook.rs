//! An agent and plugins that live in other processes, reached by JSON over HTTP. No request is ever
//! sent twice.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};
use subject_http::{
    Bytes, Client,
    http::{Request, StatusCode, Uri},
};

use crate::{Attempt, Context, Ending, Failed, Hook, Plugin, Retry, host::NoOutput};

const MAX_REPLY_BYTES: usize = 1024 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("write a URL such as http://127.0.0.1:8000/hooks, with no query, user or password")]
pub struct BadUrl;

/// A base URL. As a plugin it gets `POST /attempted`, `/finalize`, `/ended` and `/cleanup`, and
/// answers 404 for a hook that it does not have. As an agent it gets `POST /attempts`.
#[derive(Clone)]
pub struct Webhook {
    client: Client,
    base: String,
}

#[derive(Default, Deserialize)]
struct Reply {
    #[serde(default)]
    set: BTreeMap<String, String>,
    retry: Option<Retry>,
}

impl Webhook {
    pub fn new(client: Client, url: &str) -> Result<Self, BadUrl> {
        let uri: Uri = url.parse().map_err(|_| BadUrl)?;
        let plain_host = uri
            .authority()
            .is_some_and(|host| !host.as_str().contains('@'));
        if !plain_host
            || !matches!(uri.scheme_str(), Some("http" | "https"))
            || url.contains(['?', '#'])
        {
            return Err(BadUrl);
        }
        Ok(Self {
            client,
            base: url.trim_end_matches('/').to_owned(),
        })
    }

    /// Has the agent make one attempt. Its output is the body of its reply.
    pub async fn attempt(&self, attempt: Attempt) -> Result<String, Failed> {
        self.send_attempt(attempt).await.map_err(|_| Failed)
    }

    pub(crate) async fn send_attempt(&self, attempt: Attempt) -> Result<String, NoOutput> {
        let Attempt {
            context,
            number,
            instruction,
        } = attempt;
        let body = json!({ "run": context.run(), "attempt": number, "instruction": instruction });
        let output = self
            .post("attempts", body)
            .await?
            .ok_or(NoOutput::Unknown)?;
        String::from_utf8(output.into()).map_err(|_| NoOutput::Unknown)
    }

    /// `None` for a 404.
    async fn post(&self, path: &str, body: Value) -> Result<Option<Bytes>, NoOutput> {
        let request = Request::post(format!("{}/{path}", self.base))
            .header("content-type", "application/json");
        let request = request
            .body(body.to_string().into())
            .map_err(|_| NoOutput::Unsent)?;
        match self.client.send(request, MAX_REPLY_BYTES).await {
            Ok(response) if response.status() == StatusCode::NOT_FOUND => Ok(None),
            Ok(response) if response.status().is_success() => Ok(Some(response.into_body())),
            Err(error) if error.is_unsent() => Err(NoOutput::Unsent),
            _ => Err(NoOutput::Unknown),
        }
    }

    /// Sends the context with `body`, and writes back what the reply sets.
    async fn exchange(
        self,
        hook: &str,
        context: Context,
        mut body: Value,
    ) -> Result<Option<Retry>, Failed> {
        body["run"] = context.run().into();
        body["context"] = json!(context.values().map_err(|_| Failed)?);
        let reply = self
            .post(hook, body)
            .await
            .map_err(|_| Failed)?
            .unwrap_or_default();
        let reply: Reply = match reply
            .strip_prefix("\u{feff}".as_bytes())
            .unwrap_or(&reply)
            .trim_ascii()
        {
            [] => Reply::default(),
            text => serde_json::from_slice(text).map_err(|_| Failed)?,
        };
        reply
            .set
            .iter()
            .try_for_each(|(key, value)| context.set(key, value))
            .map_err(|_| Failed)?;
        Ok(reply.retry)
    }
}

impl Plugin for Webhook {
    fn attempted(&self, context: Context, output: String) -> Hook {
        let exchange = self
            .clone()
            .exchange("attempted", context, json!({ "output": output }));
        Box::pin(async { exchange.await.map(drop) })
    }

    fn finalize(&self, context: Context, output: String) -> Hook<Option<Retry>> {
        Box::pin(
            self.clone()
                .exchange("finalize", context, json!({ "output": output })),
        )
    }

    fn ended(&self, context: Context, ending: Ending) -> Hook {
        let exchange = self.clone().exchange("ended", context, json!(ending));
        Box::pin(async { exchange.await.map(drop) })
    }

    fn cleanup(&self, run: String) -> Hook {
        let webhook = self.clone();
        Box::pin(async move {
            webhook
                .post("cleanup", json!({ "run": run }))
                .await
                .map(drop)
                .map_err(|_| Failed)
        })
    }
}
