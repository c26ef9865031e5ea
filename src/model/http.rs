//! The HTTP client that carries requests to a model.

use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use rig_core::http_client::{
    Error, HttpClientExt, LazyBody, MultipartForm, Request, Response, Result, StreamingResponse,
};
use rig_reqwest::ReqwestClient;

use super::ModelError;
use super::limits::WireLimit;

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
        let mut limit = WireLimit::default();
        let pass =
            move |chunk: Option<Result<Bytes>>| limit.pass(chunk.transpose()?).map_err(Error::instance);
        let response = self.0.send_streaming(request).await?;
        Ok(response.map(|body| Box::pin(body.map(Some).chain(futures::stream::iter([None])).map(pass)) as _))
    }
}
