//! The client against a server that answers with fixed bytes.

use subject_http::{Bytes, Client, Error, http::Request};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpSocket},
};

async fn post(address: std::net::SocketAddr, limit: usize) -> Result<(u16, Bytes), Error> {
    let request = Request::post(format!("http://{address}/"))
        .body(Bytes::new())
        .unwrap();
    Client::tcp()
        .send(request, limit)
        .await
        .map(|response| (response.status().as_u16(), response.into_body()))
}

async fn exchange(reply: &'static str, limit: usize) -> Result<(u16, Bytes), Error> {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        let (mut socket, _) = listener.accept().await.unwrap();
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            head.push(socket.read_u8().await.unwrap());
        }
        socket.write_all(reply.as_bytes()).await.unwrap();
    });
    post(address, limit).await
}

#[tokio::test]
async fn a_body_is_read_up_to_the_limit_and_no_further() {
    let reply = "HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\nhello";
    assert_eq!(exchange(reply, 5).await, Ok((200, "hello".into())));
    assert_eq!(exchange(reply, 4).await, Err(Error::TooLarge));
}

#[tokio::test]
async fn a_missing_or_cut_response_is_not_taken_for_an_unsent_request() {
    assert_eq!(exchange("", 9).await, Err(Error::NoResponse));
    assert_eq!(
        exchange("HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\nhe", 9).await,
        Err(Error::Cut)
    );
}

#[tokio::test]
async fn a_refused_connection_proves_that_nothing_was_sent() {
    let not_listening = TcpSocket::new_v4().unwrap();
    not_listening.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    assert_eq!(
        post(not_listening.local_addr().unwrap(), 9).await,
        Err(Error::NotSent)
    );
}

#[tokio::test]
async fn a_redirect_is_returned_and_not_followed() {
    let reply = "HTTP/1.1 307 Temporary Redirect\r\nlocation: /again\r\ncontent-length: 0\r\n\r\n";
    assert_eq!(exchange(reply, 9).await, Ok((307, Bytes::new())));
}
