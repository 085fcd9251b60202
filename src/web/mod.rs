//! The reports over HTTP: as pages, as JSON and other downloads under `/api`, and as Prometheus metrics.

mod request;
mod site;
mod token;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use tokio::sync::Semaphore;

use self::request::Request;
use self::token::Token;
use crate::cli::{self, Config, Error};
use crate::render::{self, Format, Terminal};
use crate::reports::{self, Document};
use crate::source::{self, Source};
use crate::{query, usage};

/// Each report already uses every thread, so more at once would only take more memory.
const AT_ONCE: usize = 2;
/// An answer is held in memory until it is sent.
const MAX_ROWS: usize = 1_000_000;

struct Server {
    token: Token,
    source: Source,
    config: Config,
    permits: Arc<Semaphore>,
}

/// Why a request gets no report.
struct Refusal(StatusCode, String);

/// Serves until the process is ended.
pub fn serve(address: SocketAddr, token_file: Option<&Path>, source: Source, config: Config) -> Result<(), Error> {
    match &source {
        Source::Files(files) if files.paths.iter().any(|path| !path.is_file() && !path.is_dir()) => {
            return Err(query::Error::Conflict(
                "serve reads its input for each request, so each --input must be a file or a folder",
            )
            .into());
        }
        Source::Ledger(root) => drop(crate::ledger::Ledger::open(root)?),
        _ => {}
    }
    let token = token_file.map_or_else(|| Ok(Token::random()), Token::read)?;
    let failed = |source| Error::Serve { address: address.to_string(), source };
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(AT_ONCE)
        .build()
        .map_err(failed)?;
    let listener = runtime.block_on(tokio::net::TcpListener::bind(address)).map_err(failed)?;
    let shown = if token_file.is_some() { "TOKEN" } else { token.as_str() };
    let bound = listener.local_addr().map_err(failed)?;
    cli::print(|out| writeln!(out, "http://{bound}/?token={shown}"))?;
    if !bound.ip().is_loopback() {
        cli::tell("note: Other machines can reach this address, and the token crosses the network unencrypted.");
    }
    let server = Arc::new(Server { token, source, config, permits: Arc::new(Semaphore::new(AT_ONCE)) });
    runtime
        .block_on(axum::serve(listener, Router::new().fallback(handle).with_state(server)).into_future())
        .map_err(failed)
}

async fn handle(State(server): State<Arc<Server>>, method: Method, uri: Uri, headers: HeaderMap) -> Response {
    let request = Request::new(&uri);
    let bearer = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let bearer = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim());
    let mut response = if !bearer.into_iter().chain(request.get("token")).any(|given| server.token.admits(given)) {
        let message =
            "This needs the token that `sledger serve` printed, as ?token=... or as Authorization: Bearer ...\n";
        (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], message).into_response()
    } else if method != Method::GET && method != Method::HEAD {
        (StatusCode::METHOD_NOT_ALLOWED, [(header::ALLOW, "GET, HEAD")], "Nothing here can be changed.\n")
            .into_response()
    } else {
        // The work keeps the permit, so it still counts when its client has gone.
        let permit = server.permits.clone().acquire_owned().await;
        let work = tokio::task::spawn_blocking(move || (server.respond(&request), drop(permit)).0);
        work.await.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
    };
    let guards = [
        ("cache-control", "no-store"),
        ("x-content-type-options", "nosniff"),
        ("referrer-policy", "no-referrer"),
        ("x-frame-options", "DENY"),
    ];
    guards
        .into_iter()
        .for_each(|(name, value)| _ = response.headers_mut().insert(name, header::HeaderValue::from_static(value)));
    response
}

impl Server {
    fn respond(&self, request: &Request) -> Response {
        let Refusal(status, message) = match self.answer(request) {
            Ok(response) => return response,
            Err(refusal) => refusal,
        };
        if !request.is_page() {
            return (
                status,
                [(header::CONTENT_TYPE, "application/json")],
                format!("{}\n", serde_json::json!({ "error": message })),
            )
                .into_response();
        }
        let mut document = Document::new("error", "This cannot be shown");
        document.text(message);
        (status, self.render(&document, Format::Html, request).unwrap_or_else(|Refusal(_, why)| why.into_response()))
            .into_response()
    }

    fn answer(&self, request: &Request) -> Result<Response, Refusal> {
        let (report, format) = request.report()?;
        let document = report
            .answer(&self.source, &self.config, format)
            .map_err(|error| Refusal(status(&error), error.to_string()))?;
        if format != Format::Html && document.data().any(|table| table.rows.count() > MAX_ROWS) {
            let message = "the result has more than 1,000,000 rows. Narrow it, or use the command line";
            return Err(Refusal(StatusCode::BAD_REQUEST, message.to_owned()));
        }
        self.render(&document, format, request)
    }

    fn render(&self, document: &Document, format: Format, request: &Request) -> Result<Response, Refusal> {
        let mut body = Vec::new();
        let written = match format {
            Format::Html if request.is_page() => {
                let drill = |column: &str, name: &str| site::drill(request, column, name);
                render::html::write(
                    document,
                    Some(&site::site(request, self.config.rates.is_some(), &drill)),
                    &mut body,
                )
            }
            _ => render::write(document, format, Terminal::default(), &mut body),
        };
        written.map_err(|error| Refusal(StatusCode::BAD_REQUEST, error.to_string()))?;
        let media_type = match format {
            Format::Table => "text/plain; charset=utf-8",
            Format::Csv => "text/csv; charset=utf-8",
            Format::Json => "application/json",
            Format::Xlsx => "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
            Format::Parquet => "application/vnd.apache.parquet",
            Format::Html => "text/html; charset=utf-8",
            Format::Prometheus => "text/plain; version=0.0.4; charset=utf-8",
        };
        let how = if format.is_binary() || format == Format::Csv { "attachment" } else { "inline" };
        let disposition = format!("{how}; filename=\"{}.{}\"", document.command, format.extension());
        Ok(([(header::CONTENT_TYPE, media_type.to_owned()), (header::CONTENT_DISPOSITION, disposition)], body)
            .into_response())
    }
}

/// A source that cannot be read is the server's fault. Anything else is a question that it cannot answer.
fn status(error: &Error) -> StatusCode {
    match error {
        Error::Report(reports::Error::Source(error) | reports::Error::Usage(usage::Error::Source(error))) => {
            match error {
                source::Error::Read(_) | source::Error::Client(_) | source::Error::Ledger(_) => {
                    StatusCode::INTERNAL_SERVER_ERROR
                }
                _ => StatusCode::BAD_REQUEST,
            }
        }
        Error::Report(reports::Error::NoSuchJob { .. }) => StatusCode::NOT_FOUND,
        Error::Report(reports::Error::Ledger(_)) | Error::Read(_) | Error::Money(_) => {
            StatusCode::INTERNAL_SERVER_ERROR
        }
        _ => StatusCode::BAD_REQUEST,
    }
}
