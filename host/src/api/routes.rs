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
use super::caller::{self, Permission, Subject};
use super::error::{Code, Error, Result};
use super::guard::{self, Access};
use super::shared::Shared;
use super::{
    amend, cluster, control, dashboard, debug, enqueue, events, health, history, jobs, metrics, plugins, schedules,
    signals, state, tenants,
};
use crate::config::Scope;

type Routes = Router<Arc<Shared>>;

macro_rules! routes {
    (
        open: [$($open_module:ident::$open:ident),*],
        guarded: [$($module:ident::$handler:ident: $($scope:ident)|+ on $subject:ident),* $(,)?]
    ) => {
        #[derive(OpenApi)]
        #[openapi(info(title = "Thallo"), paths($($open_module::$open,)* $($module::$handler),*), components(schemas(Error)))]
        struct Document;

        /// The routes that need no token.
        fn open_routes(document: &mut openapi::OpenApi) -> Routes {
            Router::new()$(.merge(route(document, stringify!($open), $open_module::$open, None)))*
        }

        fn guarded_routes(document: &mut openapi::OpenApi, shared: &Arc<Shared>) -> Routes {
            Router::new()$(.merge({
                let permission = Permission(&[$(Scope::$scope),+], Subject::$subject);
                let check = from_fn_with_state((shared.clone(), permission), caller::check_permission);
                route(document, stringify!($handler), $module::$handler, Some(permission)).route_layer(check)
            }))*
        }
    };
}

routes! {
    open: [health::healthz, health::readyz],
    guarded: [
        enqueue::enqueue: Enqueue on Many,
        jobs::list_jobs: Read on Many,
        jobs::show_job: Read | Enqueue on Job,
        debug::show_stack: Read on Job,
        debug::get_recording: Read on Job,
        jobs::list_errors: Read on Many,
        signals::signal_job: Enqueue on Job,
        amend::retry_job: Steer on Job,
        amend::cancel_job: Steer on Job,
        amend::delete_job: Steer on Job,
        amend::amend_jobs: Steer on Many,
        cluster::status: Read on Cluster,
        schedules::list_schedules: Read on Many,
        schedules::show_schedule: Read on Many,
        schedules::set_schedule: Steer on Many,
        schedules::delete_schedule: Steer on Many,
        schedules::pause_schedule: Steer on Many,
        schedules::resume_schedule: Steer on Many,
        schedules::run_schedule: Steer on Many,
        cluster::longest_groups: Read on Cluster,
        cluster::halted_groups: Read on Cluster,
        history::history: Read on Cluster,
        events::events: Read on Many,
        control::steer_queue: Steer on Cluster,
        tenants::list_tenants: Read on Cluster,
        tenants::limit_tenant: Steer on Cluster,
        tenants::pause_tenant: Steer on Cluster,
        tenants::resume_tenant: Steer on Cluster,
        control::steer_node: Steer on Cluster,
        control::scale_partition: Steer on Cluster,
        control::assign_partition: Steer on Cluster,
        plugins::list_plugins: Read on Many,
        plugins::pull_plugin: Read on Plugin,
        plugins::steer_plugin: Steer on Plugin,
        plugins::push_plugin: Push on Plugin,
        state::list_state: Read on Plugin,
        state::get_state: Read on Plugin,
        state::set_state: Steer on Plugin,
        state::delete_state: Steer on Plugin,
        metrics::metrics: Read on Cluster,
    ]
}

pub(super) fn router(access: Access, shared: Arc<Shared>) -> Router {
    let mut document = Document::openapi();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", bearer);
    let (open, guarded) = (open_routes(&mut document), guarded_routes(&mut document, &shared));
    let (document, current) = (Arc::new(document), access.clone());
    let describe = async move || {
        let mut document = openapi::OpenApi::clone(&document);
        document.security = current.has_tokens().then(|| vec![SecurityRequirement::new("token", [""; 0])]);
        Json(document)
    };
    let guarded = guarded.route("/openapi.json", get(describe));
    let guarded = guarded.route_layer(from_fn_with_state(shared.clone(), count_other_answers));
    open.merge(dashboard::routes().route_layer(from_fn_with_state(access.clone(), guard::authorize_dashboard)))
        .merge(guarded.route_layer(from_fn_with_state(access, guard::authenticate)))
        .fallback(async || Error::new(Code::NotFound, "there is no such route; /openapi.json lists them"))
        .method_not_allowed_fallback(async || Error::new(Code::MethodNotAllowed, "see the Allow header"))
        .layer(map_response(guard::add_security_headers))
        .with_state(shared)
}

/// The routes for a connection past the limit of `connections`. It gets one answer, which is a 503 unless it is a probe.
pub(super) fn busy_router(connections: usize) -> Routes {
    let probes = open_routes(&mut Document::openapi());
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

/// Routes the operation `name` to `handler`, and adds the operation's scopes and error responses to the document.
fn route<T: 'static>(
    document: &mut openapi::OpenApi,
    name: &str,
    handler: impl Handler<T, Arc<Shared>>,
    permission: Option<Permission>,
) -> Routes {
    let mut all = document.paths.paths.iter_mut().flat_map(|(path, item)| operations(item).map(move |one| (path, one)));
    let found = all.find(|(_, (_, operation))| operation.operation_id.as_deref() == Some(name));
    let (path, (method, operation)) = found.expect("the document is made from the same list");
    if let Some(Permission(scopes, _)) = permission {
        let needs = format!("A token needs the scope {}.", caller::list_scopes(scopes));
        operation.description =
            Some(operation.description.take().map_or(needs.clone(), |text| format!("{text}\n\n{needs}")));
    }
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
