//! The released API's routes, parameters and fields.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::harness::manual::{has_upgrade_step, releases};
use crate::harness::*;

/// The fields and enumerated values of a schema, each after `path`. Names of schemas are free to change.
fn fields(document: &Value, schema: &Value, path: &str, found: &mut BTreeSet<String>) {
    if let Some(reference) = schema["$ref"].as_str() {
        return fields(document, document.pointer(&reference[1..]).unwrap(), path, found);
    }
    found.extend(schema["enum"].as_array().into_iter().flatten().map(|value| format!("{path} = {value}")));
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        let path = format!("{path}.{name}");
        fields(document, property, &path, found);
        found.insert(path);
    }
    let alternatives = ["allOf", "oneOf", "anyOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten();
    let contents = ["items", "additionalProperties"].into_iter().filter_map(|key| schema.get(key));
    alternatives.chain(contents).for_each(|part| fields(document, part, path, found));
}

/// A line for each thing that a caller may rely on, such as `get /v1/jobs 200.next`.
fn surface(document: &Value) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    for (path, operations) in document["paths"].as_object().unwrap() {
        for (method, operation) in operations.as_object().unwrap() {
            let parameters = operation["parameters"].as_array().into_iter().flatten();
            found.extend(parameters.map(|parameter| format!("{method} {path} ?{}", parameter["name"])));
            let answers = operation["responses"].as_object().unwrap().iter().map(|(status, body)| (&**status, body));
            for (part, body) in answers.chain([("request", &operation["requestBody"])]) {
                let path = format!("{method} {path} {part}");
                fields(document, &body["content"]["application/json"]["schema"], &path, &mut found);
                found.insert(path);
            }
        }
    }
    found
}

#[test]
fn every_released_route_keeps_its_parameters_and_fields() {
    let site = Site::new(Store::Sqlite);
    let (_node, api) = site.serve("a");
    let today = surface(&api.get("/openapi.json").json(200));
    for release in releases() {
        let released = surface(&serde_json::from_slice(&std::fs::read(release.join("openapi.json")).unwrap()).unwrap());
        assert!(released.contains("get /v1/jobs 200.jobs.state = \"dead\""));
        let lost: Vec<_> = released.difference(&today).filter(|line| !has_upgrade_step(line)).collect();
        assert!(lost.is_empty(), "{lost:#?}");
    }
}
