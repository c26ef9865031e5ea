//! The HTTP proxy, which is a command's only way to another machine.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use reqwest::Url;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, lookup_host};

use super::{Destination, Network, relay};

const LARGEST_HEAD: usize = 64 << 10;
const MOST_HEADERS: usize = 256;
const CONNECT_TIME: Duration = Duration::from_secs(30);

/// A request's first line and headers.
#[derive(Debug, PartialEq)]
struct Head {
    destination: Destination,
    /// `None` for `CONNECT`.
    plain: Option<Plain>,
    /// How many bytes of the stream it took.
    length: usize,
}

#[derive(Debug, PartialEq)]
struct Plain {
    method: String,
    url: Url,
    /// Without those that are about the connection to the proxy.
    headers: Vec<u8>,
}

impl Head {
    /// Returns `Ok(None)` if more bytes are needed.
    fn parse(bytes: &[u8]) -> Result<Option<Self>, String> {
        let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        let httparse::Status::Complete(length) = request.parse(bytes).map_err(|error| error.to_string())?
        else {
            return if bytes.len() > LARGEST_HEAD {
                Err("the headers are larger than 64 KiB".into())
            } else {
                Ok(None)
            };
        };
        let (method, target) = (request.method.unwrap_or_default(), request.path.unwrap_or_default());
        let is_tunnel = method == "CONNECT";
        let url = Url::parse(&if is_tunnel { format!("https://{target}") } else { target.to_owned() });
        let url = url
            .ok()
            .filter(|url| is_tunnel || url.scheme() == "http")
            .ok_or("it names no http:// address")?;
        let (host, port) = url
            .host_str()
            .zip(url.port_or_known_default())
            .filter(|(host, _)| is_plain_name(host))
            .ok_or("it names no host")?;
        let destination = Destination::new(host, port);
        let mut kept = Vec::new();
        for header in request.headers.iter() {
            let name = header.name.to_lowercase();
            if !name.starts_with("proxy-") && name != "connection" {
                kept.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
            }
        }
        let plain = (!is_tunnel).then(|| Plain { method: method.to_owned(), url, headers: kept });
        Ok(Some(Self { destination, plain, length }))
    }

    /// What to send on, to the server or to the user's own proxy.
    fn onward(&self, upstream: Option<&Intercept>) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        match &self.plain {
            None if upstream.is_none() => return Ok(bytes),
            None => {
                let Destination { host, port } = &self.destination;
                write!(bytes, "CONNECT {host}:{port} HTTP/1.1\r\nHost: {host}:{port}\r\n")?;
            }
            Some(Plain { method, url, headers }) => {
                let path = format!(
                    "{}{}",
                    url.path(),
                    url.query().map(|query| format!("?{query}")).unwrap_or_default()
                );
                let target =
                    if upstream.is_some() { url.origin().ascii_serialization() + &path } else { path };
                // The client's next request may be for another host, so it has to come on another connection.
                write!(bytes, "{method} {target} HTTP/1.1\r\nConnection: close\r\n")?;
                bytes.extend(headers);
            }
        }
        if let Some(login) = upstream.and_then(Intercept::basic_auth) {
            bytes.extend([b"Proxy-Authorization: ", login.as_bytes(), b"\r\n"].concat());
        }
        bytes.extend(b"\r\n");
        Ok(bytes)
    }
}

/// A name with other characters, such as `*`, would mean more as a grant than it does as a host.
fn is_plain_name(host: &str) -> bool {
    host.len() <= 255 && host.chars().all(|c| c.is_ascii_alphanumeric() || ".-_[]:".contains(c))
}

/// Serves one connection. `upstream` is the user's own choice of proxy.
pub async fn serve(mut client: TcpStream, network: Arc<Network>, upstream: Arc<Matcher>) -> io::Result<()> {
    let mut received = Vec::new();
    let head = loop {
        match Head::parse(&received) {
            Ok(Some(head)) => break head,
            Ok(None) if client.read_buf(&mut received).await? > 0 => {}
            Ok(None) => return Ok(()),
            Err(problem) => {
                return refuse(
                    client,
                    "400 Bad Request",
                    &format!("peri's proxy cannot use this request: {problem}"),
                )
                .await;
            }
        }
    };
    let destination = &head.destination;
    let mut early = received.split_off(head.length);
    if !network.admit(destination, &mut client, &mut early).await {
        return refuse(client, "403 Forbidden", &format!("peri's sandbox may not connect to {destination}"))
            .await;
    }
    let scheme = if head.plain.is_some() { "http" } else { "https" };
    let address =
        format!("{scheme}://{}:{}", destination.host, destination.port).parse().map_err(io::Error::other)?;
    let upstream = upstream.intercept(&address).filter(|_| !destination.is_local());
    let connecting = tokio::time::timeout(CONNECT_TIME, connect(destination, upstream.as_ref()));
    let server = match connecting.await.map_err(io::Error::from).flatten() {
        Ok(server) => server,
        Err(error) => {
            let problem = format!("The connection to {destination} was allowed, but failed: {error}");
            network.note(problem.clone());
            return refuse(client, "502 Bad Gateway", &problem).await;
        }
    };
    if head.plain.is_none() && upstream.is_none() {
        client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").await?;
    }
    let first = [head.onward(upstream.as_ref())?, early].concat();
    relay(client, server, &first).await
}

async fn connect(destination: &Destination, upstream: Option<&Intercept>) -> io::Result<TcpStream> {
    let bare = |host: &str| host.trim_matches(['[', ']']).to_owned();
    match upstream.map(Intercept::uri) {
        Some(proxy) if proxy.scheme_str() == Some("http") => {
            TcpStream::connect((bare(proxy.host().unwrap_or_default()), proxy.port_u16().unwrap_or(80))).await
        }
        Some(_) => Err(io::Error::other("the sandbox can use only an http:// proxy")),
        None => {
            let addresses = lookup_host((bare(&destination.host), destination.port)).await?;
            let addresses: Vec<_> =
                addresses.filter(|address| destination.may_resolve_to(address.ip())).collect();
            if addresses.is_empty() {
                return Err(io::Error::other("its name leads to this machine or its link"));
            }
            TcpStream::connect(&addresses[..]).await
        }
    }
}

async fn refuse(mut client: TcpStream, status: &str, reason: &str) -> io::Result<()> {
    let response = format!(
        "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{reason}\n",
        reason.len() + 1
    );
    client.write_all(response.as_bytes()).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_request_goes_on_without_what_was_meant_for_the_proxy() {
        let request = b"GET http://A.example/x?y HTTP/1.1\r\nHost: a.example\r\nProxy-Connection: keep-alive\r\nConnection: keep-alive\r\n\r\n";
        let head = Head::parse(request).unwrap().unwrap();
        assert_eq!(head.destination, Destination::new("a.example", 80));
        assert_eq!(
            head.onward(None).unwrap(),
            b"GET /x?y HTTP/1.1\r\nConnection: close\r\nHost: a.example\r\n\r\n"
        );
        assert_eq!(Head::parse(&request[..40]), Ok(None));
        assert!(Head::parse(b"CONNECT *.example:443 HTTP/1.1\r\n\r\n").is_err());
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn whatever_is_sent_on_is_one_request(
            pieces in r"(GET|CONNECT|POST) (http://|)a\.example(:443|)(/|%0d%0a|\?|#|\\|\PC){0,4} HTTP/1\.[01](\r?\n(Host|Proxy-X|Connection|X|):( |\t|\r|a|\PC){0,4}){0,4}\r?\n\r?\n\PC{0,4}",
        ) {
            if let Ok(Some(head)) = Head::parse(pieces.as_bytes()) && head.plain.is_some() {
                let onward = head.onward(None).unwrap();
                let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
                proptest::prop_assert_eq!(httparse::Request::new(&mut headers).parse(&onward), Ok(httparse::Status::Complete(onward.len())));
            }
        }

        #[test]
        fn a_grant_covers_its_own_destination_and_no_stranger(target in r"(http://|)(a|\*|\.|@|:|80|443|22|\[|\]|::1|%2a|/|#|\PC){0,8}", method in "GET|CONNECT") {
            if let Ok(Some(head)) = Head::parse(format!("{method} {target} HTTP/1.1\r\n\r\n").as_bytes()) {
                let grant = head.destination.grant();
                proptest::prop_assert!(grant.iter().any(|pattern| head.destination.matches(pattern)));
                proptest::prop_assert!(!grant.iter().any(|pattern| Destination::new("stranger.a", 443).matches(pattern)));
            }
        }
    }
}
