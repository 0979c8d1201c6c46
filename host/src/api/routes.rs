//! The list of routes. The handlers' annotations make the OpenAPI document, and the router is built from that
//! document, so the two cannot disagree.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::handler::Handler;
use axum::middleware::{Next, from_fn_with_state, map_response};
use axum::response::Response;
use axum::routing::{MethodFilter, get, on};
use axum::{Json, Router};
use thallo_core::hint::{did_you_mean, excerpt};
use utoipa::OpenApi;
use utoipa::openapi::path::{Operation, ParameterIn, PathItem};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{self, Content, Ref, ResponseBuilder};

use super::answer::count_other_answers;
use super::error::{Code, Error, Result};
use super::guard::{self, Access};
use super::shared::Shared;
use super::{amend, cluster, control, dashboard, enqueue, events, health, history, jobs, metrics, plugins, state};

type Routes = Router<Arc<Shared>>;

macro_rules! routes {
    (open: [$($open_module:ident::$open:ident),*], guarded: [$($module:ident::$handler:ident),* $(,)?]) => {
        #[derive(OpenApi)]
        #[openapi(info(title = "Thallo"), paths($($open_module::$open,)* $($module::$handler),*), components(schemas(Error)))]
        struct Document;

        /// Gives the routes that need no token, and then those that do.
        fn routes(document: &mut openapi::OpenApi) -> (Routes, Routes) {
            (
                Router::new()$(.merge(route(document, stringify!($open), $open_module::$open)))*,
                Router::new()$(.merge(route(document, stringify!($handler), $module::$handler)))*,
            )
        }
    };
}

routes! {
    open: [health::healthz, health::readyz],
    guarded: [
        enqueue::enqueue,
        jobs::list_jobs,
        jobs::show_job,
        jobs::list_errors,
        amend::retry_job,
        amend::cancel_job,
        amend::delete_job,
        amend::amend_jobs,
        cluster::status,
        cluster::list_schedules,
        cluster::longest_groups,
        cluster::halted_groups,
        history::history,
        events::events,
        control::steer_queue,
        control::steer_node,
        control::scale_partition,
        control::assign_partition,
        plugins::list_plugins,
        plugins::steer_plugin,
        plugins::push_plugin,
        state::list_state,
        state::get_state,
        state::set_state,
        state::delete_state,
        metrics::metrics,
    ]
}

pub(super) fn router(access: Access, shared: Arc<Shared>) -> Router {
    let mut document = Document::openapi();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", bearer);
    let (open, guarded) = routes(&mut document);
    let (document, current) = (Arc::new(document), access.clone());
    let describe = async move || {
        let mut document = openapi::OpenApi::clone(&document);
        document.security = current.token().map(|_| vec![SecurityRequirement::new("token", [""; 0])]);
        Json(document)
    };
    let guarded = guarded.route("/openapi.json", get(describe));
    let guarded = guarded.route_layer(from_fn_with_state(shared.clone(), count_other_answers));
    open.merge(dashboard::routes().route_layer(from_fn_with_state(access.clone(), guard::authorize_dashboard)))
        .merge(guarded.route_layer(from_fn_with_state(access, guard::authorize)))
        .fallback(async || Error::new(Code::NotFound, "there is no such route; /openapi.json lists them"))
        .method_not_allowed_fallback(async || Error::new(Code::MethodNotAllowed, "see the Allow header"))
        .layer(map_response(guard::add_security_headers))
        .with_state(shared)
}

/// The routes for a connection past the limit of `connections`. It gets one answer, which is a 503 unless it is a probe.
pub(super) fn busy_router(connections: usize) -> Routes {
    let (probes, _) = routes(&mut Document::openapi());
    let busy = move || async move {
        Error::new(Code::Busy, format!("this node is at its limit of {connections} connections"))
    };
    let close = async |response: Response| ([(http::header::CONNECTION, "close")], response);
    probes
        .fallback(busy)
        .method_not_allowed_fallback(busy)
        .layer(map_response(guard::add_security_headers))
        .layer(map_response(close))
}

/// Routes the operation `name` to `handler`, and adds the operation's error responses to the document.
fn route<T: 'static>(document: &mut openapi::OpenApi, name: &str, handler: impl Handler<T, Arc<Shared>>) -> Routes {
    let mut all = document.paths.paths.iter_mut().flat_map(|(path, item)| operations(item).map(move |one| (path, one)));
    let found = all.find(|(_, (_, operation))| operation.operation_id.as_deref() == Some(name));
    let (path, (method, operation)) = found.expect("the document is made from the same list");
    for (statuses, meaning) in [("4XX", "The request is at fault"), ("5XX", "The node or its store is at fault")] {
        let error = Content::new(Some(Ref::from_schema_name("Error")));
        let response = ResponseBuilder::new().description(meaning).content("application/json", error).build();
        operation.responses.responses.insert(statuses.into(), response.into());
    }
    let query = operation.parameters.iter().flatten().filter(|parameter| parameter.parameter_in == ParameterIn::Query);
    let known: Arc<[String]> = query.map(|parameter| parameter.name.clone()).collect();
    Router::new().route(path, on(method, handler.layer(from_fn_with_state(known, refuse_unknown_parameters))))
}

fn operations(item: &mut PathItem) -> impl Iterator<Item = (MethodFilter, &mut Operation)> {
    let PathItem { get, post, put, delete, .. } = item;
    [(MethodFilter::GET, get), (MethodFilter::POST, post), (MethodFilter::PUT, put), (MethodFilter::DELETE, delete)]
        .into_iter()
        .filter_map(|(method, operation)| Some((method, operation.as_mut()?)))
}

/// Refuses a query parameter that the route does not have. If a mistyped filter were ignored, a bulk change would
/// apply to more jobs than the caller meant.
async fn refuse_unknown_parameters(
    State(known): State<Arc<[String]>>,
    request: Request,
    next: Next,
) -> Result<Response> {
    for (name, _) in url::form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes()) {
        if !known.iter().any(|known| *known == name) {
            let hint = did_you_mean(&name, known.iter().map(String::as_str));
            return Err(Error::invalid(format!("unknown parameter `{}`{hint}", excerpt(&name))));
        }
    }
    Ok(next.run(request).await)
}
