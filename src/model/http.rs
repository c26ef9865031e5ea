//! The HTTP client that carries requests to a model.

use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use rig_core::http_client::{
    Error, HttpClientExt, LazyBody, MultipartForm, Request, Response, Result, StreamingResponse,
};
use rig_reqwest::ReqwestClient;

use super::ModelError;

const LARGEST_EVENT: usize = 16 << 20;
const LARGEST_REPLY: usize = 256 << 20;

#[derive(Debug, thiserror::Error)]
#[error("the reply passed the limit of 16 MiB for one event or 256 MiB in all")]
pub struct TooLarge;

/// Refuses a stream that would fill memory.
#[derive(Clone, Debug)]
pub struct Bounded(ReqwestClient);

pub fn client(base_url: &str, stall: Duration) -> std::result::Result<Bounded, ModelError> {
    let invalid = |why: String| ModelError::Setup(format!("cannot use the address {base_url}: {why}"));
    let builder = crate::net::client_for(base_url).map_err(invalid)?;
    let client = builder.read_timeout(stall).build().map_err(|error| invalid(error.to_string()))?;
    Ok(Bounded(client.into()))
}

impl HttpClientExt for Bounded {
    fn send<T, U>(
        &self,
        request: Request<T>,
    ) -> impl Future<Output = Result<Response<LazyBody<U>>>> + Send + 'static
    where
        T: Into<Bytes> + Send,
        U: From<Bytes> + Send + 'static,
    {
        self.0.send(request)
    }

    fn send_multipart<U>(
        &self,
        request: Request<MultipartForm>,
    ) -> impl Future<Output = Result<Response<LazyBody<U>>>> + Send + 'static
    where
        U: From<Bytes> + Send + 'static,
    {
        self.0.send_multipart(request)
    }

    async fn send_streaming<T: Into<Bytes> + Send>(&self, request: Request<T>) -> Result<StreamingResponse> {
        let (mut total, mut line) = (0, 0);
        let check = move |chunk: Result<Bytes>| {
            let chunk = chunk?;
            total += chunk.len();
            line = memchr::memrchr(b'\n', &chunk).map_or(line + chunk.len(), |end| chunk.len() - end);
            if total > LARGEST_REPLY || line > LARGEST_EVENT {
                Err(Error::instance(TooLarge))
            } else {
                Ok(chunk)
            }
        };
        Ok(self.0.send_streaming(request).await?.map(|body| Box::pin(body.map(check)) as _))
    }
}
