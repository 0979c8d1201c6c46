//! Lists a queue's tenants, and sets their limits and pauses.

use std::num::NonZeroU32;

use axum::Json;
use serde::Deserialize;
use thallo_core::admin::{Obeyed, TenantList};
use thallo_core::job::{Queue, Rate, Tenant};
use thallo_core::store::{TenantChange, TenantLimits, TenantOverrides};
use thallo_core::time::Period;
use utoipa::{IntoParams, ToSchema};

use super::answer::{JsonAnswer, Read, Responder};
use super::error::{Error, Result};
use super::extract::{PathParams, QueryParams, SmallBody, check_limit};
use super::shared::Node;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Which {
    queue: Option<Queue>,
    tenant: Option<Tenant>,
    #[param(minimum = 1, maximum = 1000, default = 50)]
    limit: Option<usize>,
}

/// List tenants with their jobs and limits
#[utoipa::path(get, path = "/v1/tenants", tag = "tenants", params(Which),
    responses((status = 200, body = TenantList, description = "The largest backlog first")))]
pub(super) async fn list_tenants(
    Node { admin, .. }: Node,
    QueryParams(Which { queue, tenant, limit }): QueryParams<Which>,
    responder: Responder,
) -> Result<JsonAnswer> {
    let limit = check_limit(limit.unwrap_or(50))?;
    let load = || async { Ok(admin.tenants(queue.as_ref(), tenant.as_ref(), limit).await?) };
    responder.json(Read::Scan, load, |_| 0).await
}

/// At least one of these. What is left out stays as it is.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"concurrency": 5, "rate": "100/m"})))]
struct TenantLimit {
    /// How many of its jobs may run at once, over all nodes.
    #[schema(value_type = Option<u32>, minimum = 1)]
    concurrency: Option<NonZeroU32>,
    /// How many may start in a period, such as `100/m`.
    #[schema(value_type = Option<String>)]
    rate: Option<Rate>,
    /// How many jobs it gets in each turn.
    #[schema(value_type = Option<u32>, minimum = 1)]
    weight: Option<NonZeroU32>,
    /// Remove what was set before.
    #[serde(default)]
    reset: bool,
}

/// Give a tenant limits of its own
#[utoipa::path(post, path = "/v1/queues/{queue}/tenants/{tenant}/limit", tag = "tenants", request_body = TenantLimit,
    params(("queue" = Queue, Path), ("tenant" = Tenant, Path)),
    responses((status = 200, body = Obeyed, description = "The limits are stored")))]
pub(super) async fn limit_tenant(
    node: Node,
    PathParams((queue, tenant)): PathParams<(Queue, Tenant)>,
    SmallBody(body): SmallBody,
) -> Result<Json<Obeyed>> {
    let TenantLimit { concurrency, rate, weight, reset } = body.object()?;
    let overrides = TenantOverrides { limits: TenantLimits { concurrency, rate }, weight };
    if overrides == TenantOverrides::default() && !reset {
        return Err(Error::invalid("give a `concurrency`, a `rate`, a `weight` or `reset`"));
    }
    Ok(Json(node.admin.change_tenant(&queue, &tenant, TenantChange::Limit { overrides, reset }).await?))
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"for": "10m"})))]
struct TenantPause {
    /// Resume by itself after this long.
    #[serde(rename = "for")]
    period: Option<Period>,
}

/// Start no more of a tenant's jobs
#[utoipa::path(post, path = "/v1/queues/{queue}/tenants/{tenant}/pause", tag = "tenants",
    request_body = Option<TenantPause>, params(("queue" = Queue, Path), ("tenant" = Tenant, Path)),
    responses((status = 200, body = Obeyed, description = "The pause is stored")))]
pub(super) async fn pause_tenant(
    node: Node,
    PathParams((queue, tenant)): PathParams<(Queue, Tenant)>,
    SmallBody(body): SmallBody,
) -> Result<Json<Obeyed>> {
    let TenantPause { period } =
        if matches!(body.text()?.trim(), "" | "null") { TenantPause::default() } else { body.object()? };
    Ok(Json(node.admin.change_tenant(&queue, &tenant, TenantChange::Pause(period.map(|it| it.0))).await?))
}

/// Start a tenant's jobs again
#[utoipa::path(post, path = "/v1/queues/{queue}/tenants/{tenant}/resume", tag = "tenants",
    params(("queue" = Queue, Path), ("tenant" = Tenant, Path)),
    responses((status = 200, body = Obeyed, description = "The pause is lifted")))]
pub(super) async fn resume_tenant(
    node: Node,
    PathParams((queue, tenant)): PathParams<(Queue, Tenant)>,
) -> Result<Json<Obeyed>> {
    Ok(Json(node.admin.change_tenant(&queue, &tenant, TenantChange::Resume).await?))
}
