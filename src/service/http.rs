//! `/metrics`, `/healthz` and `/readyz`, for Prometheus, supervisors and load balancers.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use hyper::header::{ALLOW, CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::proxy::Proxy;

const CONNECTIONS: usize = 128;
const REQUEST_BYTES: usize = 16 << 10;
const REQUEST_TIME: Duration = Duration::from_secs(5);
const CONNECTION_TIME: Duration = Duration::from_secs(60);
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Answers until it is dropped: also while the proxy drains, when it is alive but not ready.
pub(super) async fn serve(
    listener: TcpListener,
    proxy: Arc<Proxy>,
    shutdown: CancellationToken,
) -> Infallible {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            Some(_) = connections.join_next() => {}
            accepted = listener.accept(), if connections.len() < CONNECTIONS => match accepted {
                Ok((socket, _)) => {
                    connections.spawn(connection(socket, proxy.clone(), shutdown.clone()));
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection for metrics");
                    sleep(Duration::from_secs(1)).await;
                }
            },
        }
    }
}

async fn connection(socket: TcpStream, proxy: Arc<Proxy>, shutdown: CancellationToken) {
    let service = service_fn(|request| {
        let (request, _) = request.into_parts();
        let (proxy, shutdown) = (&proxy, &shutdown);
        async move {
            Ok::<_, Infallible>(answer(&request.method, request.uri.path(), proxy, shutdown).await)
        }
    });
    let exchange = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(REQUEST_TIME)
        .max_buf_size(REQUEST_BYTES)
        .keep_alive(false)
        .half_close(true)
        .serve_connection(TokioIo::new(socket), service);
    if let Ok(Err(error)) = timeout(CONNECTION_TIME, exchange).await {
        tracing::debug!(%error, "a request for metrics failed");
    }
}

async fn answer(
    method: &Method,
    path: &str,
    proxy: &Proxy,
    shutdown: &CancellationToken,
) -> Response<String> {
    let (status, text) = match path {
        _ if !matches!(*method, Method::GET | Method::HEAD) => {
            let mut response = plain(StatusCode::METHOD_NOT_ALLOWED, "Use GET.");
            response.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
            return response;
        }
        "/metrics" => {
            proxy.metrics().reserved_memory(proxy.memory().reserved());
            proxy.metrics().dropped_log_lines(super::log::dropped_lines());
            return page(StatusCode::OK, OPEN_METRICS, proxy.metrics().encode());
        }
        "/healthz" => (StatusCode::OK, "ok"),
        "/readyz" if shutdown.is_cancelled() => (StatusCode::SERVICE_UNAVAILABLE, "Shutting down."),
        "/readyz" => match proxy.readiness().await {
            Ok(()) => (StatusCode::OK, "ok"),
            Err(error) => return plain(StatusCode::SERVICE_UNAVAILABLE, error.message()),
        },
        _ => (StatusCode::NOT_FOUND, "The pages are /metrics, /healthz and /readyz."),
    };
    plain(status, text)
}

fn plain(status: StatusCode, text: &str) -> Response<String> {
    page(status, "text/plain; charset=utf-8", format!("{text}\n"))
}

fn page(status: StatusCode, content_type: &'static str, body: String) -> Response<String> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
