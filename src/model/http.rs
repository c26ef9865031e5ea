//! The HTTP client that carries requests to a model. It adds the credentials, bounds what is read, and logs both ways.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use parking_lot::Mutex;
use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use rig_core::ProviderError;
use rig_core::http_client::{
    Error, HttpClientExt, LazyBody, MultipartForm, Request, Response, Result, StreamingResponse,
};
use serde_json::Value;

use super::ModelError;
use super::limits::WireLimit;

/// The headers in which the providers take a key.
pub const KEY_HEADERS: [&str; 4] = ["authorization", "x-api-key", "api-key", "x-goog-api-key"];
/// The rest of an error's body is not read.
const LONGEST_ERROR: usize = 64 * 1024;
const ERROR_READ_TIME: Duration = Duration::from_secs(5);
const LARGEST_JSON: usize = 16 << 20;

#[derive(Clone)]
pub struct Transport(Arc<Inner>, Option<Rewrite>);

/// Is given the body that the library has written. Returns the body to send, or `None` to send nothing.
pub type Rewrite = Arc<dyn Fn(Bytes) -> Option<Bytes> + Send + Sync>;

impl std::fmt::Debug for Transport {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.fmt(formatter)
    }
}

#[derive(Debug)]
struct Inner {
    client: reqwest::Client,
    /// The base URL's query, which every request gets.
    query: Option<String>,
    /// The user's `model-headers`.
    headers: HeaderMap,
    key: Mutex<Option<(HeaderName, HeaderValue)>>,
    has_connected: AtomicBool,
}

impl Transport {
    /// May block while the system's certificates are read.
    pub fn new(base_url: &Url, headers: HeaderMap, stall: Duration) -> std::result::Result<Self, ModelError> {
        let invalid = |why: String| ModelError::Setup(format!("cannot use the address {base_url}: {why}"));
        let builder = crate::net::client_for(base_url.as_str()).map_err(invalid)?;
        let client = builder.read_timeout(stall).build().map_err(|error| invalid(error.to_string()))?;
        let query = base_url.query().map(str::to_owned);
        Ok(Self(
            Arc::new(Inner { client, query, headers, key: Mutex::default(), has_connected: false.into() }),
            None,
        ))
    }

    pub fn rewriting(&self, rewrite: Rewrite) -> Self {
        Self(self.0.clone(), Some(rewrite))
    }

    pub fn set_key(&self, header: HeaderName, value: HeaderValue) {
        *self.0.key.lock() = Some((header, value));
    }

    /// Whether the server has ever answered.
    pub fn has_connected(&self) -> bool {
        self.0.has_connected.load(Relaxed)
    }

    /// Sends a request whose answer is one JSON document.
    pub async fn json(&self, request: Request<Bytes>) -> std::result::Result<Value, ProviderError> {
        let mut response = self.execute(request).await?;
        let mut body = Vec::new();
        read_up_to(&mut response, LARGEST_JSON, &mut body).await.map_err(Error::instance)?;
        tracing::debug!("received {}", String::from_utf8_lossy(&body));
        Ok(serde_json::from_slice(&body)?)
    }

    /// Any status but success is an error, which holds the start of the body.
    async fn execute(&self, request: Request<Bytes>) -> Result<reqwest::Response> {
        let (parts, body) = request.into_parts();
        let mut url = Url::parse(&parts.uri.to_string()).map_err(Error::instance)?;
        // The library leaves a place for Gemini's key in the query, where proxies would log it.
        let own = url.query().unwrap_or_default().split('&').filter(|pair| !["", "key="].contains(pair));
        let query = own.chain(self.0.query.as_deref()).collect::<Vec<_>>().join("&");
        url.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
        let headers = self.headers(parts.headers);
        let place = format!("{}{}", url.origin().ascii_serialization(), url.path());
        tracing::debug!("{} {place} {headers:?} {}", parts.method, String::from_utf8_lossy(&body));

        let sending = self.0.client.request(parts.method, url).headers(headers).body(body).send();
        let mut response = sending.await.map_err(Error::instance)?;
        self.0.has_connected.store(true, Relaxed);
        let mut headers = response.headers().clone();
        headers.remove("set-cookie");
        tracing::debug!("{} {headers:?}", response.status());
        if response.status().is_success() {
            return Ok(response);
        }
        let mut body = Vec::new();
        // The status says enough if the body cannot be read.
        let _ =
            tokio::time::timeout(ERROR_READ_TIME, read_up_to(&mut response, LONGEST_ERROR, &mut body)).await;
        let body = String::from_utf8_lossy(&body).into_owned();
        tracing::debug!("received {body}");
        Err(Error::non_success_with_details(response.status(), headers, body))
    }

    /// The library's headers, with our key in place of its own, and then the user's.
    fn headers(&self, mut headers: HeaderMap) -> HeaderMap {
        for name in KEY_HEADERS {
            headers.remove(name);
        }
        headers.extend(self.0.key.lock().clone());
        for (name, value) in &self.0.headers {
            // The user's beta features add to those that the request needs.
            if name == "anthropic-beta" {
                headers.append(name, value.clone());
            } else {
                headers.insert(name, value.clone());
            }
        }
        headers
    }
}

async fn read_up_to(
    response: &mut reqwest::Response,
    limit: usize,
    body: &mut Vec<u8>,
) -> reqwest::Result<()> {
    while body.len() < limit
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk[..chunk.len().min(limit - body.len())]);
    }
    Ok(())
}

/// The library uses this only to stream replies.
impl HttpClientExt for Transport {
    fn send<T, U>(
        &self,
        _: Request<T>,
    ) -> impl Future<Output = Result<Response<LazyBody<U>>>> + Send + 'static
    where
        T: Into<Bytes> + Send,
        U: From<Bytes> + Send + 'static,
    {
        only_streams()
    }

    fn send_multipart<U>(
        &self,
        _: Request<MultipartForm>,
    ) -> impl Future<Output = Result<Response<LazyBody<U>>>> + Send + 'static
    where
        U: From<Bytes> + Send + 'static,
    {
        only_streams()
    }

    async fn send_streaming<T: Into<Bytes> + Send>(&self, request: Request<T>) -> Result<StreamingResponse> {
        let mut request = request.map(Into::into);
        if let Some(rewrite) = &self.1 {
            let withheld = || Error::instance(std::io::Error::other("the request could not be put together"));
            *request.body_mut() = rewrite(std::mem::take(request.body_mut())).ok_or_else(withheld)?;
        }
        let response = self.execute(request).await?;
        let status = response.status();
        let headers = response.headers().clone();
        let mut limit = WireLimit::default();
        let chunks = response.bytes_stream().map(Some).chain(futures::stream::iter([None]));
        let lines = chunks.map(move |chunk| {
            let lines = limit.pass(chunk.transpose().map_err(Error::instance)?).map_err(Error::instance)?;
            tracing::debug!("received {}", String::from_utf8_lossy(&lines).trim_end());
            Ok(lines)
        });
        let mut streaming: StreamingResponse = Response::new(Box::pin(lines));
        *streaming.status_mut() = status;
        *streaming.headers_mut() = headers;
        Ok(streaming)
    }
}

async fn only_streams<T>() -> Result<T> {
    Err(Error::instance(std::io::Error::from(std::io::ErrorKind::Unsupported)))
}
