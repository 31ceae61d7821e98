//! The server's side of SOCKS 4, 4a and 5, as far as the address that a client asks for. Any login
//! is taken.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr};

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::core::dialled::Dialled;
use crate::core::recognition::Match;
use crate::core::rewound::Rewound;

const CONNECT: u8 = 1;
const NO_LOGIN: u8 = 0;
const PASSWORD: u8 = 2;
const IPV4: u8 = 1;
const NAME: u8 = 3;
const IPV6: u8 = 4;

/// It is strict, since other protocols begin with a length that may look like a version.
pub(super) fn recognise(bytes: &[u8]) -> Match {
    match bytes {
        [4, CONNECT, 0, 0, ..] => Match::No,
        [4, CONNECT, _, _, ..] => Match::Yes,
        [4 | 5] | [4, CONNECT, ..] => Match::Perhaps,
        [5, count @ 1..=u8::MAX, methods @ ..] => match methods.len().cmp(&usize::from(*count)) {
            std::cmp::Ordering::Less => Match::Perhaps,
            std::cmp::Ordering::Equal => Match::Yes,
            std::cmp::Ordering::Greater => Match::No,
        },
        _ => Match::No,
    }
}

/// What is not a request for a connection gives `InvalidData`.
pub(super) async fn accept(client: &mut Rewound) -> io::Result<Dialled> {
    match client.read_u8().await? {
        4 => version_4(client).await,
        _ => version_5(client).await,
    }
}

async fn version_4(client: &mut Rewound) -> io::Result<Dialled> {
    let _command = client.read_u8().await?;
    let port = client.read_u16().await?;
    let address = Ipv4Addr::from(client.read_u32().await?);
    let _user = terminated(client).await?;
    let host = match address.octets() {
        [0, 0, 0, 1..=u8::MAX] => text(terminated(client).await?)?,
        _ => address.to_string(),
    };
    client.write_all(&[0, 0x5a, 0, 0, 0, 0, 0, 0]).await?;
    Ok(Dialled::new(&host, port))
}

async fn version_5(client: &mut Rewound) -> io::Result<Dialled> {
    if counted(client).await?.contains(&NO_LOGIN) {
        client.write_all(&[5, NO_LOGIN]).await?;
    } else {
        client.write_all(&[5, PASSWORD]).await?;
        let _version = client.read_u8().await?;
        let _user = counted(client).await?;
        let _password = counted(client).await?;
        client.write_all(&[1, 0]).await?;
    }
    let host = match client.read_u32().await?.to_be_bytes() {
        [5, CONNECT, _, IPV4] => Ipv4Addr::from(client.read_u32().await?).to_string(),
        [5, CONNECT, _, IPV6] => Ipv6Addr::from(client.read_u128().await?).to_string(),
        [5, CONNECT, _, NAME] => text(counted(client).await?)?,
        _ => return Err(ErrorKind::InvalidData.into()),
    };
    let port = client.read_u16().await?;
    client.write_all(&[5, 0, 0, IPV4, 0, 0, 0, 0, 0, 0]).await?;
    Ok(Dialled::new(&host, port))
}

async fn counted(client: &mut Rewound) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; client.read_u8().await?.into()];
    client.read_exact(&mut bytes).await?;
    Ok(bytes)
}

async fn terminated(client: &mut Rewound) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while bytes.len() <= u8::MAX.into() {
        match client.read_u8().await? {
            0 => return Ok(bytes),
            byte => bytes.push(byte),
        }
    }
    Err(ErrorKind::InvalidData.into())
}

fn text(host: Vec<u8>) -> io::Result<String> {
    if host.is_empty() || !host.iter().all(u8::is_ascii_graphic) {
        return Err(ErrorKind::InvalidData.into());
    }
    Ok(host.into_iter().map(char::from).collect())
}
