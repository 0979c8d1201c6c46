//! `http.tokens`

use std::io::{BufRead, BufReader};

use super::*;
use crate::harness::Api;

const SCOPES: [&str; 4] = ["enqueue", "read", "steer", "push"];

/// Each route, the scopes that allow it, and whether a token that covers only the plugin `mine` may use it on that.
/// `none` marks a route that needs two scopes at once.
const ROUTES: &str = "\
    POST /v1/jobs enqueue yes
    GET /v1/jobs read yes
    GET /v1/jobs/{id} read,enqueue yes
    GET /v1/jobs/{id}/stack read yes
    GET /v1/jobs/{id}/recording read yes
    GET /v1/errors read yes
    POST /v1/jobs/{id}/signals/{name} enqueue yes
    POST /v1/jobs/{id}/retry steer yes
    POST /v1/jobs/{id}/cancel steer yes
    DELETE /v1/jobs/{id} steer yes
    POST /v1/bulk/{action} steer yes
    GET /v1/status read no
    GET /v1/schedules read yes
    GET /v1/schedules/{name} read yes
    PUT /v1/schedules/{name} none yes
    DELETE /v1/schedules/{name} steer yes
    POST /v1/schedules/{name}/pause steer yes
    POST /v1/schedules/{name}/resume steer yes
    POST /v1/schedules/{name}/run none yes
    GET /v1/groups/longest read no
    GET /v1/groups/halted read no
    GET /v1/history read no
    GET /v1/events read yes
    POST /v1/queues/{queue}/{order} steer no
    GET /v1/tenants read no
    POST /v1/queues/{queue}/tenants/{tenant}/pause steer no
    POST /v1/queues/{queue}/tenants/{tenant}/resume steer no
    POST /v1/queues/{queue}/tenants/{tenant}/limit steer no
    POST /v1/nodes/{name}/{order} steer no
    POST /v1/partitions/{partition}/scale steer no
    POST /v1/partitions/{partition}/assign steer no
    GET /v1/plugins read yes
    GET /v1/plugins/{plugin}/file read yes
    POST /v1/plugins/{plugin}/{order} steer yes
    PUT /v1/plugins/{plugin} push yes
    GET /v1/state/{plugin} read yes
    GET /v1/state/{plugin}/{key} read yes
    PUT /v1/state/{plugin}/{key} steer yes
    DELETE /v1/state/{plugin}/{key} steer yes
    GET /metrics read no";

/// Each scope has a token of its own name, and one named `SCOPE-mine` that covers only the plugin `mine`.
fn site_with_tokens(store: Store) -> Site {
    let site = Site::new(store);
    let token = |name: String, rest: String| format!("{{ name = {name:?}, token = '{name}-token', {rest} }}");
    let tokens = SCOPES.into_iter().flat_map(|scope| {
        [
            token(scope.into(), format!("allow = [{scope:?}]")),
            token(format!("{scope}-mine"), format!("allow = [{scope:?}], tasks = ['mine.*']")),
        ]
    });
    site.configure(&format!("[http]\ntoken = 'main-token'\ntokens = [{}]", tokens.collect::<Vec<_>>().join(", ")));
    site
}

fn with_token(api: &Api, name: &str) -> Api {
    api.with(&format!("authorization: Bearer {name}-token"))
}

fn later(id: &str, task: &str) -> Value {
    json!({"id": id, "task": task, "delay": "1h"})
}

/// Reads only the status, since the stream of events does not end.
fn status(api: &Api, method: &str, path: &str) -> u16 {
    let mut line = String::new();
    BufReader::new(api.open(method, path, 0)).read_line(&mut line).unwrap();
    line[9..12].parse().unwrap()
}

fn every_route_is_tried_with_every_scope(store: Store) {
    let site = site_with_tokens(store);
    let (_node, api) = site.serve("a");
    let routes: Vec<Vec<_>> = ROUTES.lines().map(|line| line.split_whitespace().collect()).collect();
    let document = with_token(&api, "push-mine").get("/openapi.json").json(200);
    for (path, item) in document["paths"].as_object().unwrap().iter().filter(|(path, _)| !path.ends_with('z')) {
        for method in item.as_object().unwrap().keys() {
            assert!(routes.iter().any(|route| route[..2] == [&*method.to_uppercase(), path]), "add {method} {path}");
        }
    }

    site.enqueue(later("theirs", "theirs.a"));
    for route in routes {
        let [method, template, scopes, is_for_some_tasks] = route[..] else { panic!("{route:?}") };
        let path_for = |owner: &str| {
            let named = template.replace("{id}", owner).replace("{plugin}", owner).replace("{order}", "resume");
            named.replace("{action}", "retry").replace(['{', '}'], "")
        };
        let allows = |token: &str, owner: &str| {
            with_token(&api, "main").post("/v1/jobs", later("mine", "mine.a"));
            let status = status(&with_token(&api, token), method, &path_for(owner));
            assert!(status != 401 && status < 500, "{token} {route:?}: {status}");
            status != 403
        };
        assert!(allows("main", "mine"), "{route:?}");
        assert_eq!(status(&api, method, &path_for("mine")), 401, "{route:?}");
        for scope in SCOPES {
            let (has_scope, bounded) = (scopes.split(',').any(|it| it == scope), format!("{scope}-mine"));
            assert_eq!(allows(scope, "mine"), has_scope, "{scope} {route:?}");
            assert_eq!(allows(&bounded, "mine"), has_scope && is_for_some_tasks == "yes", "{bounded} {route:?}");
            if template.contains("{plugin}") {
                assert!(!allows(&bounded, "theirs"), "{bounded} {route:?}");
            } else if template.contains("{id}") && has_scope {
                with_token(&api, &bounded).send(method, &path_for("theirs"), "").refuses(
                    404,
                    "not_found",
                    "no job theirs",
                );
            }
        }
    }
    assert_eq!(site.job("theirs")["state"], "scheduled");
}

fn tasks_bound_what_a_token_enqueues_lists_and_changes(store: Store) {
    let site = site_with_tokens(store);
    ["mine", "theirs"].into_iter().for_each(|name| site.plugin(name, "math"));
    let (_node, api) = site.serve("a");
    site.enqueue(json!({"id": "secret-id", "task": "theirs.add", "unique": "taken", "delay": "1h"}));
    let [web, reader, operator] = ["enqueue-mine", "read-mine", "steer-mine"].map(|name| with_token(&api, name));

    let sum =
        web.post("/v1/jobs?wait=1m", json!({"id": "sum", "task": "mine.add", "payload": {"a": 1, "b": 2}})).json(200);
    assert_eq!((&sum["result"], &web.get("/v1/jobs/sum").json(200)["result"]), (&json!(3), &json!(3)));
    web.post("/v1/jobs", json!([later("first", "mine.add"), later("second", "theirs.add")])).refuses(
        403,
        "forbidden",
        "theirs.add",
    );
    web.post("/v1/jobs", json!({"task": "mine.add", "exclusive": "cluster"})).refuses(403, "forbidden", "`steer`");
    web.get("/v1/jobs/first").refuses(404, "not_found", "no job");
    let duplicate = json!({"task": "mine.add", "unique": "taken"});
    for body in [duplicate.clone(), json!([later("waits", "mine.add"), duplicate])] {
        let refused = web.post("/v1/jobs", body);
        refused.refuses(409, "conflict", "does not cover");
        assert!(!refused.body.contains("secret-id") && !refused.body.contains("theirs"), "{}", refused.body);
    }
    // Two tokens that use the same key do not meet.
    for (client, id) in [(&web, "keyed"), (&with_token(&api, "enqueue"), "keyed-too")] {
        assert_eq!(client.with("idempotency-key: k").post("/v1/jobs", later(id, "mine.add")).json(202)["id"], id);
    }

    for path in ["/v1/jobs", "/v1/jobs?task=theirs", "/v1/jobs?contains=secret", "/v1/plugins"] {
        assert!(!reader.get(path).json(200).to_string().contains("theirs"), "{path}");
    }
    assert_eq!(reader.get("/v1/jobs").json(200)["jobs"].as_array().unwrap().len(), 4);
    operator.post("/v1/bulk/cancel", "").refuses(400, "invalid", "say which jobs");
    assert_eq!(operator.post("/v1/bulk/cancel?state=scheduled", "").json(200)["count"], 3);
    assert_eq!(site.job("secret-id")["state"], "scheduled");
    operator.post("/v1/bulk/cancel?dry_run=true&contains=card", "").refuses(403, "forbidden", "`read`");

    site.enqueue(json!({"id": "earlier", "task": "mine.add", "unique": "shared", "delay": "1h"}));
    operator.post("/v1/jobs/earlier/cancel", "").json(200);
    site.enqueue(json!({"id": "secret-holder", "task": "theirs.add", "unique": "shared", "delay": "1h"}));
    operator.post("/v1/jobs/earlier/retry", "").refuses(409, "conflict", "while another job holds");
}

fn the_event_of_an_action_names_its_token_and_a_bounded_token_sees_only_its_own(store: Store) {
    let site = site_with_tokens(store);
    site.plugin("mine", "probe-wasip2");
    let (_node, api) = site.serve("a");
    site.enqueue_all([
        later("theirs", "theirs.a"),
        later("mine", "mine.echo"),
        json!({"id": "runs", "task": "mine.sleep", "payload": 600_000}),
    ]);
    site.await_state("runs", "running");
    let follow = |token| {
        let query = "event=cancelled,cancel_requested,ordered,state_set";
        let mut lines = BufReader::new(with_token(&api, token).open("GET", &format!("/v1/events?{query}"), 0))
            .lines()
            .map(Result::unwrap);
        lines.find(|line| line.contains("following"));
        let events = lines.filter_map(|line| serde_json::from_str::<Value>(line.strip_prefix("data: ")?).ok());
        events
            .filter(|event| event["token"].is_string())
            .map(|event| format!("{} by {}", event["event"], event["token"]).replace('"', ""))
    };
    let (all, mine) = (follow("read"), follow("read-mine"));
    for (token, method, path) in [
        ("steer", "POST", "/v1/jobs/theirs/cancel"),
        ("main", "POST", "/v1/queues/mail/pause"),
        ("steer-mine", "POST", "/v1/jobs/mine/cancel"),
        ("steer-mine", "POST", "/v1/jobs/runs/cancel"),
        ("steer-mine", "PUT", "/v1/state/mine/key"),
        ("steer-mine", "POST", "/v1/plugins/mine/pause"),
    ] {
        assert!(status(&with_token(&api, token), method, path) < 300, "{path}");
    }
    let own = ["cancelled", "cancel_requested", "state_set", "ordered"].map(|event| format!("{event} by steer-mine"));
    assert_eq!(mine.take(4).collect::<Vec<_>>(), own);
    assert_eq!(
        all.take(6).collect::<Vec<_>>(),
        [&["cancelled by steer".into(), "ordered by http.token".into()], &own[..]].concat()
    );
}

on_every_store!(
    every_route_is_tried_with_every_scope,
    tasks_bound_what_a_token_enqueues_lists_and_changes,
    the_event_of_an_action_names_its_token_and_a_bounded_token_sees_only_its_own,
);

#[test]
fn sighup_reads_token_files_again_and_ends_only_the_streams_of_changed_tokens() {
    let site = Site::new(Store::Sqlite);
    site.configure("[http]\ntoken_file = 'main'\ntokens = [{ name = 'web', token_file = 'web', allow = ['read'] }]");
    site.write("main", "main-token\n");
    site.write("web", "\u{feff}old-token\r\n");
    let (node, api) = site.serve("a");
    let follow = |token| {
        let mut lines = BufReader::new(with_token(&api, token).open("GET", "/v1/events?kind=control", 0))
            .lines()
            .map(Result::unwrap);
        lines.find(|line| line.contains("following"));
        lines
    };
    let (mut old, mut main) = (follow("old"), follow("main"));
    for (content, accepted) in [("new-token", "new"), ("", "new"), ("main-token", "new")] {
        site.write("web", content);
        node.reload();
        let statuses = ["old", accepted, "main"].map(|token| status(&with_token(&api, token), "GET", "/v1/status"));
        assert_eq!(statuses, [401, 200, 200], "{content}");
    }
    site.ok(&["queue", "pause", "mail"]);
    assert!(!old.any(|line| line.contains("ordered")) && main.any(|line| line.contains("ordered")));
    let log = node.stop().stderr;
    assert!(
        log.contains("the same name or value") && !log.contains("-token") && !log.contains("only a restart"),
        "{log}"
    );
}

#[test]
fn check_warns_of_a_tokens_task_that_no_plugin_has() {
    let site = Site::new(Store::Sqlite);
    site.plugin("math", "math");
    site.configure(
        "[http]\ntokens = [{ name = 'web', token = 't', allow = ['enqueue'], tasks = ['math.*', 'mth.add'] }]",
    );
    let found = site.ok(&["check"]);
    assert!(found.contains("token web: no plugin here has its task mth.add; did you mean `math.add`?"), "{found}");
    assert_eq!(found.matches("token web").count(), 1);
}

#[test]
fn a_mistake_in_a_token_is_named_and_its_value_is_not() {
    let site = Site::new(Store::Sqlite);
    for (fields, cause) in [
        ("name = 'web', token = 'hunter2', allow = ['reed']", "did you mean `read`?"),
        ("name = 'web', token = 'hunter2'", "missing field `allow`"),
        ("name = 'web', token = 'hunter2', allow = []", "`allow` is empty"),
        ("name = 'web', token = 'hunter2', allow = ['read'], tasks = []", "`tasks` is empty"),
        ("name = 'web', token = 'hunter2', allow = ['read'], tasks = ['a*']", "is not `plugin.task`"),
        ("name = 'web', allow = ['read']", "either `token` or `token_file`"),
        ("name = 'web', token = 'hunter2 hunter2', allow = ['read']", "no spaces"),
    ] {
        assert_refused_without_secret(&site, &format!("[http]\ntokens = [{{ {fields} }}]"), cause);
    }
}
