//! Only services listen in a simulation, so one named `publisher` passes requests on to whichever
//! client is listening.

use std::io;

use atmostonce_sim::{Host, Listener};
use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use subject_broker::{Listen, Serving};
use tower_service::Service;

use crate::world::World;

pub async fn serve(host: Host<World>, listener: Listener) -> io::Result<()> {
    let pass_on = move |request: Request| async move {
        let client = request.uri().path().split('/').nth(1).unwrap_or_default();
        let publisher = host.state().publishers().get(client).cloned();
        match publisher {
            Some(mut publisher) => publisher.call(request).await.into_response(),
            None => StatusCode::BAD_GATEWAY.into_response(),
        }
    };
    axum::serve(listener, Router::new().fallback(pass_on)).await
}

pub struct Relayed {
    pub host: Host<World>,
    pub session: &'static str,
}

struct Listening(Host<World>, String);

impl Listen for Relayed {
    async fn listen(&self, router: Router) -> io::Result<(String, Serving)> {
        // A client that recovers gets its predecessor's address, as with a fixed port, and has
        // another token.
        let name = self.session.to_owned();
        self.host.state().publishers().insert(
            name.clone(),
            Router::new().nest(&format!("/{name}"), router),
        );
        let url = format!("http://publisher/{name}");
        let listening = Listening(self.host.clone(), name);
        let serving = async move {
            let _until_dropped = listening;
            std::future::pending().await
        };
        Ok((url, Box::pin(serving)))
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        self.0.state().publishers().remove(&self.1);
    }
}
