//! An HTTP error that says why.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;

pub struct HttpError(pub StatusCode, pub String);

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        let challenge = (self.0 == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        // With a body left unread the connection ends. A client that is not told would lose its next request on it.
        let close = [(header::CONNECTION, "close")];
        (self.0, challenge, close, Json(json!({"error": self.0.canonical_reason(), "message": self.1}))).into_response()
    }
}

pub fn http_error(status: StatusCode) -> impl Fn(anyhow::Error) -> HttpError {
    move |error| HttpError(status, format!("{error:#}"))
}
