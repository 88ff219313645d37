//! The HTTP proxy. It judges the name that a request asks for, and never looks inside a tunnel.

use std::{convert::Infallible, sync::Arc};

use anyhow::{Context, Result};
use http_body_util::{Either, Full};
use hyper::{
    Method, Request, Response, StatusCode, Uri,
    body::{Bytes, Incoming},
    client, header, server,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

use super::{
    outbound::Route,
    traffic::{Admission, Traffic, relay},
};
use crate::model::{HostPattern, Withheld};

type Answer = Response<Either<Incoming, Full<Bytes>>>;

pub async fn serve(client: TcpStream, traffic: Arc<Traffic>) {
    let service = service_fn(|request| async {
        let failed = |error| plain(StatusCode::BAD_GATEWAY, format!("swarm's proxy: {error:#}\n"));
        Ok::<_, Infallible>(answer(request, &traffic).await.unwrap_or_else(failed))
    });
    let mut server = server::conn::http1::Builder::new();
    let server = server.preserve_header_case(true).auto_date_header(false).half_close(true);
    let _ = server.serve_connection(TokioIo::new(client), service).with_upgrades().await;
}

fn plain(status: StatusCode, text: String) -> Answer {
    let mut answer = Response::new(Either::Right(text.into()));
    *answer.status_mut() = status;
    answer
}

async fn answer(mut request: Request<Incoming>, traffic: &Arc<Traffic>) -> Result<Answer> {
    let (is_tunnel, asked) = (request.method() == Method::CONNECT, request.uri().clone());
    let port = asked.port_u16().unwrap_or(if is_tunnel { 443 } else { 80 });
    let host = asked.host().and_then(|name| HostPattern::exact(name, port));
    let Some(host) = host.filter(|_| is_tunnel || asked.scheme_str() == Some("http")) else {
        return Ok(plain(StatusCode::BAD_REQUEST, "swarm's proxy takes `CONNECT`, or a whole `http://` URL\n".into()));
    };
    // From here on, only the spelling that is judged is used.
    let name = if host.name().contains(':') { format!("[{}]", host.name()) } else { host.name().into() };
    let target: Uri = format!("{}://{name}:{port}", if is_tunnel { "https" } else { "http" }).parse()?;
    let withheld = Withheld { what: format!("the host {name}:{port}"), grant: format!("host:{host}") };
    let mut route = None;
    for may_be_public in [true, false] {
        match traffic.admit(&host, may_be_public, &withheld).await {
            Admission::Refused => break,
            admission => {
                route = traffic.outbound().route(&target, host.name(), port, admission == Admission::IfPublic).await?
            }
        }
        if route.is_some() {
            break;
        }
    }
    let Some(route) = route else {
        traffic.note_refusal(&withheld);
        return Ok(plain(StatusCode::FORBIDDEN, format!("{withheld}\n")));
    };
    let server = route.connect(is_tunnel.then_some(&target)).await.with_context(|| format!("{name}:{port}"))?;
    if is_tunnel {
        traffic.spawn(async move {
            if let Ok(client) = hyper::upgrade::on(request).await {
                relay(TokioIo::new(client), server).await;
            }
        });
        return Ok(plain(StatusCode::OK, String::new()));
    }

    let path = asked.path_and_query().map_or("/", |path| path.as_str());
    let authority = if port == 80 { name } else { format!("{name}:{port}") };
    let is_chained = matches!(route, Route::Chained(_));
    *request.uri_mut() = if is_chained { format!("http://{authority}{path}").parse()? } else { path.parse()? };
    let headers = request.headers_mut();
    // A server that has several sites goes by this.
    headers.insert(header::HOST, authority.parse()?);
    headers.remove("proxy-connection");
    headers.remove(header::PROXY_AUTHORIZATION);
    headers.extend(route.login().map(|login| (header::PROXY_AUTHORIZATION, login)));
    let (mut sender, connection) =
        client::conn::http1::Builder::new().preserve_header_case(true).handshake(TokioIo::new(server)).await?;
    traffic.spawn(async move { drop(connection.await) });
    Ok(sender.send_request(request).await?.map(Either::Left))
}
