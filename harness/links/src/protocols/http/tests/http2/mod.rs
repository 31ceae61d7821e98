//! The link between `h2`'s own client and server.

mod grpc;
mod streams;
mod versions;

use bytes::Bytes;
use h2::client::{ResponseFuture, SendRequest};
use h2::server::SendResponse;
use h2::{RecvStream, SendStream};
use http::{HeaderMap, Request, Response};

use super::*;
use crate::core::bench::AUTHORITY;
use crate::{Accepted, Backend, Dialled, Handler, LocalFuture, Rows, Stream};

/// Longer than a dropped stream waits for the others, and shorter than a caller's silence.
const MOMENT: Duration = Duration::from_millis(450);
const SILENT: &str = "<silent>";

impl Backend for Pipes {
    fn connect(&self) -> LocalFuture<'_, io::Result<Box<dyn Stream>>> {
        Box::pin(async { Ok(Box::new(Upstream::connect(self).await?) as _) })
    }

    fn query(&self, _: &str) -> LocalFuture<'_, Result<Rows, String>> {
        unreachable!()
    }

    fn url(&self) -> Option<url::Url> {
        None
    }
}

impl Bench {
    /// A connection on which the link takes either version.
    fn dial(&self) -> DuplexStream {
        let (ours, theirs) = duplex(4096);
        let caller = Caller {
            process: Some("job".into()),
            ..Caller::default()
        };
        let gate = Gate::new(&self.injector, "api", caller);
        let link = self.link.clone();
        let pipes = self.upstream.as_ref().map(|(pipes, _)| pipes.clone());
        spawn_local(async move {
            let accepted = Accepted {
                gate,
                client: Box::new(theirs),
                backend: pipes.as_ref().map(|pipes| pipes as _),
                authority: &AUTHORITY,
                dialled: &Dialled::new("link", 80),
            };
            Handler::serve(&*link, accepted).await
        });
        ours
    }

    async fn client(&self) -> Client {
        let (sender, connection) = h2::client::handshake(self.dial()).await.unwrap();
        spawn_local(connection);
        Client(sender)
    }

    /// Takes the link's next connection as a server of HTTP/2.
    async fn server(&mut self) -> Server {
        let mut connection = h2::server::handshake(self.accept().await.0).await.unwrap();
        let (sender, streams) = mpsc::unbounded_channel();
        spawn_local(async move {
            while let Some(Ok(stream)) = connection.accept().await {
                let _ = sender.send(stream);
            }
        });
        Server(streams)
    }
}

struct Client(SendRequest<Bytes>);

impl Client {
    fn open(&self, path: &str, headers: &[(&str, &str)]) -> Call {
        let mut request = Request::post(format!("http://link{path}"));
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        let opened = self
            .0
            .clone()
            .send_request(request.body(()).unwrap(), false);
        let (head, sent) = opened.unwrap();
        Call {
            sent,
            head: Some(head),
            body: None,
        }
    }

    fn post(&self, path: &str, body: &str) -> Call {
        self.open(path, &[]).end(body)
    }
}

struct Call {
    sent: SendStream<Bytes>,
    head: Option<ResponseFuture>,
    body: Option<RecvStream>,
}

impl Call {
    fn say(&mut self, bytes: impl Into<Vec<u8>>) {
        self.sent.send_data(bytes.into().into(), false).unwrap();
    }

    fn end(mut self, bytes: impl Into<Vec<u8>>) -> Call {
        self.sent.send_data(bytes.into().into(), true).unwrap();
        self
    }

    async fn hear(&mut self) -> String {
        self.hear_for(MOMENT).await
    }

    /// What has come since the last time: the status, the body, and how the stream ended.
    async fn hear_for(&mut self, length: Duration) -> String {
        let mut heard = String::new();
        let ending = match timeout(length, self.read(&mut heard)).await {
            Err(_) => SILENT.to_owned(),
            Ok(Ok(())) => String::new(),
            Ok(Err(error)) => error
                .reason()
                .map_or(CLOSED.into(), |it| format!("<{it:?}>")),
        };
        heard + &ending
    }

    async fn read(&mut self, heard: &mut String) -> Result<(), h2::Error> {
        let status = |headers: &HeaderMap| {
            let code = headers
                .get("grpc-status")
                .map(|code| code.to_str().unwrap());
            code.map_or(String::new(), |code| format!("[{code}]"))
        };
        if let Some(head) = &mut self.head {
            let (head, body) = head.await?.into_parts();
            *heard += &format!("{}{} ", head.status.as_u16(), status(&head.headers));
            self.head = None;
            self.body = Some(body);
        }
        let body = self.body.as_mut().unwrap();
        while let Some(bytes) = body.data().await.transpose()? {
            body.flow_control().release_capacity(bytes.len())?;
            *heard += &String::from_utf8_lossy(&bytes);
        }
        *heard += &status(&body.trailers().await?.unwrap_or_default());
        Ok(())
    }
}

struct Server(mpsc::UnboundedReceiver<(Request<RecvStream>, SendResponse<Bytes>)>);

impl Server {
    async fn next(&mut self) -> (Request<RecvStream>, SendResponse<Bytes>) {
        timeout(STALL, self.0.recv()).await.unwrap().unwrap()
    }

    /// Answers the next request with its own body, as that comes, and then with this gRPC status.
    /// Returns the request's head.
    async fn echo(&mut self, status: &'static str) -> http::request::Parts {
        let (request, mut respond) = self.next().await;
        let (head, mut body) = request.into_parts();
        spawn_local(async move {
            let mut reply = respond.send_response(Response::new(()), false)?;
            while let Some(bytes) = body.data().await.transpose()? {
                body.flow_control().release_capacity(bytes.len())?;
                reply.send_data(bytes, false)?;
            }
            let mut trailers = HeaderMap::new();
            trailers.insert("grpc-status", status.parse().unwrap());
            reply.send_trailers(trailers)
        });
        head
    }
}
