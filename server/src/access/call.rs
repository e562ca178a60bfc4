//! A call whose one request has been read, so that a rule can look into it.

use axum::body::{Body, Bytes};
use axum::extract::Request;
use axum::middleware::Next;
use axum::response::Response;
use http::request::Parts;
use http::{Uri, header};
use prost::Message;
use tonic::Status;

use super::frames;
use super::view::View;

pub struct Call {
    pub view: View,
    head: Parts,
    message: Bytes,
    next: Next,
}

impl Call {
    pub async fn read(view: View, request: Request, next: Next, message_bytes: usize) -> Result<Self, Status> {
        let (head, body) = request.into_parts();
        Ok(Self { view, head, message: frames::first_message(body, message_bytes).await?, next })
    }

    pub fn request<T: Message + Default>(&self) -> Result<T, Status> {
        T::decode(self.message.clone()).map_err(|error| Status::internal(error.to_string()))
    }

    /// Makes it a call of another RPC of the same service.
    pub fn instead(mut self, path: &'static str) -> Self {
        self.head.uri = Uri::from_static(path);
        self
    }

    /// The request is encoded anew, so no field gets through that the rule could not see.
    pub async fn forward(mut self, request: impl Message) -> Response {
        self.head.headers.remove(header::CONTENT_LENGTH);
        self.next.run(Request::from_parts(self.head, Body::from(frames::encode(&request)))).await
    }
}
