//! A trial's name server, to which all that is sent to port 53 is redirected. Every name exists,
//! with one IPv4 address: a second would have clients race two connections.

use std::io;
use std::net::{self, Ipv4Addr, Ipv6Addr, SocketAddr};

use futures_util::future::try_join;
use futures_util::{TryStreamExt, stream};
use hickory_proto::op::{Message, Query, ResponseCode};
use hickory_proto::rr::rdata::PTR;
use hickory_proto::rr::{Name, RData, Record, RecordType};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UdpSocket};

use super::destination::Host;
use super::names::Names;
use crate::routing::Transport;

pub(super) const PORT: u16 = 53;
const SECONDS_TO_LIVE: u32 = 3600;

pub(super) struct NameServer {
    udp: net::UdpSocket,
    tcp: net::TcpListener,
}

impl NameServer {
    pub fn bind() -> io::Result<NameServer> {
        let udp = net::UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
        let tcp = net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        udp.set_nonblocking(true)?;
        tcp.set_nonblocking(true)?;
        Ok(NameServer { udp, tcp })
    }

    pub fn address(&self, transport: Transport) -> io::Result<SocketAddr> {
        match transport {
            Transport::Udp => self.udp.local_addr(),
            _ => self.tcp.local_addr(),
        }
    }

    /// Ends only with an error.
    pub async fn serve(&self, reply: impl Fn(&[u8]) -> Option<Vec<u8>>) -> io::Result<()> {
        let udp = UdpSocket::from_std(self.udp.try_clone()?)?;
        let tcp = TcpListener::from_std(self.tcp.try_clone()?)?;
        let clients = stream::poll_fn(|context| tcp.poll_accept(context).map(Some));
        let streams = clients.try_for_each_concurrent(None, |(client, _)| async {
            // However a client's connection ends, it concerns that client alone.
            let _ = serve_stream(client, &reply).await;
            Ok(())
        });
        try_join(serve_datagrams(udp, &reply), streams).await?;
        Ok(())
    }
}

async fn serve_datagrams(
    socket: UdpSocket,
    reply: impl Fn(&[u8]) -> Option<Vec<u8>>,
) -> io::Result<()> {
    let mut request = vec![0; 4096];
    loop {
        let (length, client) = socket.recv_from(&mut request).await?;
        if let Some(reply) = reply(&request[..length]) {
            let _ = socket.send_to(&reply, client).await;
        }
    }
}

async fn serve_stream(
    mut client: TcpStream,
    reply: impl Fn(&[u8]) -> Option<Vec<u8>>,
) -> io::Result<()> {
    client.set_nodelay(true)?;
    loop {
        let mut request = vec![0; client.read_u16().await?.into()];
        client.read_exact(&mut request).await?;
        let reply = reply(&request).ok_or(io::ErrorKind::InvalidData)?;
        let length = (reply.len() as u16).to_be_bytes();
        client.write_all(&[&length, &reply[..]].concat()).await?;
    }
}

/// `None` if the request is not one of DNS.
pub(super) fn reply(request: &[u8], names: &mut Names) -> Option<Vec<u8>> {
    let request = Message::from_vec(request).ok()?;
    let query = request.queries.first()?;
    let mut reply = Message::response(request.metadata.id, request.metadata.op_code);
    reply.metadata.recursion_desired = request.metadata.recursion_desired;
    reply.metadata.recursion_available = true;
    reply.add_query(query.clone());
    match look_up(query, names) {
        Ok(data) => {
            let record = |data| Record::from_rdata(query.name.clone(), SECONDS_TO_LIVE, data);
            reply.answers.extend(data.map(record));
        }
        Err(code) => reply.metadata.response_code = code,
    }
    reply.to_vec().ok()
}

fn look_up(query: &Query, names: &mut Names) -> Result<Option<RData>, ResponseCode> {
    let name = query.name.to_ascii().to_ascii_lowercase();
    let name = name.trim_end_matches('.');
    match query.query_type {
        RecordType::A => {
            let address = names.address_of(name).ok_or(ResponseCode::ServFail)?;
            Ok(Some(RData::A(address.into())))
        }
        RecordType::AAAA if name == "localhost" => {
            Ok(Some(RData::AAAA(Ipv6Addr::LOCALHOST.into())))
        }
        RecordType::PTR => {
            let address = query.name.parse_arpa_name();
            let host = match address.map(|address| names.host_at(address.addr())) {
                Ok(Host::Address(_)) | Err(_) => return Err(ResponseCode::NXDomain),
                Ok(host) => Name::from_ascii(format!("{host}.")),
            };
            Ok(host.ok().map(|host| RData::PTR(PTR(host))))
        }
        _ => Ok(None),
    }
}
